import csv
import json
import shutil

import pytest

import d2tjax
from d2tjax import D2TError
from d2tjax.evaluation import sweep as sweeping
from d2tjax.runtime import generation
from d2tjax.runtime.program import Program
from tests.helpers import TINY, command

ONE = {"devices": 1}
SETTINGS = TINY | {"train.steps": 90, "train.learning_rate": 0.01}
SETTINGS |= {"train.checkpoint_every": 30, "train.keep_checkpoints": 3}


@pytest.fixture(scope="module")
def original(cafes, tmp_path_factory):
    return d2tjax.train(
        "pointer-generator", data=cafes, out=tmp_path_factory.mktemp("run"), overrides=SETTINGS
    )


@pytest.fixture
def run(original, tmp_path):
    return str(shutil.copytree(original.folder.path, tmp_path / "=run"))


def spy(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


@pytest.mark.parametrize("devices", [ONE, {}])
def test_scores_equal_evaluates_with_one_compilation_and_one_encoding(
    run, original, devices, monkeypatch
):
    compilations, calls = (
        spy(monkeypatch, Program, "compile"),
        spy(monkeypatch, Program, "__call__"),
    )
    grid = {"checkpoint": "all", "decode.length_penalty": "0,3", "decode.min_length": [1, 22]}
    rows = d2tjax.sweep(run, grid | devices)
    assert [row["checkpoint"] for row in rows] == [30] * 4 + [60] * 4 + [90] * 4
    # Each worker compiles the encoder and the search once for each shape.
    assert len({(id(program), len(program.compiled)) for program, *_ in compilations}) <= 4
    assert all(len(program.compiled) <= 2 for program, *_ in compilations)
    encodings = sum(hasattr(arguments, "fields") for *_, arguments in calls)
    assert 4 * encodings == len(calls) - encodings

    assert len({row["bleu"] for row in rows}) > 6
    for row in rows:
        alone = d2tjax.evaluate(original, "valid", {key: row[key] for key in grid})
        assert {key: row[key] for key in alone} == alone


def test_a_stopped_sweep_resumes_and_writes_results_as_they_come(run, tmp_path, monkeypatch):
    searches, out = spy(monkeypatch, generation.Generator, "__call__"), tmp_path / "out"
    grid = ONE | {"decode.length_penalty": [0, 1, 2]}

    def stop_at_the_third(message):
        if message.startswith("sweep 3/"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweeping.log, "info", stop_at_the_third)
        d2tjax.sweep(run, grid, out=out)
    assert len(json.loads((out / "sweep.json").read_text())) == 2
    with open(f"{run}/sweep.jsonl", "r+") as file:
        file.truncate(len(file.read()) - 20)

    monkeypatch.chdir(tmp_path)
    rows = d2tjax.sweep("=run", grid, out=out)
    assert (len(rows), len(searches)) == (3, 4)
    assert d2tjax.sweep("=run", grid) == rows == json.loads((out / "sweep.json").read_text())
    assert len(searches) == 4
    with (out / "sweep.csv").open() as file:
        sheet = [(row["run"], float(row["bleu"])) for row in csv.DictReader(file)]
    assert sheet == [("'=run", row["bleu"]) for row in rows]


def test_the_best_settings_become_the_defaults_and_outlast_a_resume(run, cafes):
    rows = d2tjax.sweep(run, ONE | {"decode.min_length": "25,3,24"}, "chrf", save_best=True)
    best = max(rows, key=lambda row: row["chrf"])["decode.min_length"]
    assert d2tjax.load(run).config.decode.min_length == best != 1
    assert (
        d2tjax.train(
            "pointer-generator", data=cafes, out=run, overrides=SETTINGS
        ).config.decode.min_length
        == best
    )
    d2tjax.train(
        "pointer-generator", data=cafes, out=run, overrides=SETTINGS | {"decode.min_length": 2}
    )
    assert d2tjax.load(run).config.decode.min_length == 2


def test_a_key_that_does_not_apply_is_marked(run):
    done = command("sweep", run, "devices=1", "decode.search=greedy,sample,edit", "seed=1,2")
    table = [line.split()[1:5] for line in done.stdout.splitlines()]
    assert table == [
        ["checkpoint", "split", "search", "seed"],
        ["best", "valid", "greedy", "n/a"],
        ["best", "valid", "sample", "1"],
        ["best", "valid", "sample", "2"],
        ["best", "valid", "n/a", "n/a"],
    ]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"decode.top_p": "0.5,0.9"}, {}, "decode.top_p would have no effect on any"),
        ({"decode.lenght_penalty": "0,1"}, {}, "did you mean decode.length_penalty"),
        ({"decode.beam_size": "1,0"}, {}, "decode.beam_size=0"),
        ({"decode.n_best": "1,2"}, {}, "one text per input"),
        ({"checkpoint": "30,31"}, {}, "has only best, 30, 60, 90, all"),
        ({"train.steps": "1"}, {}, "no effect on a trained run"),
        ({"split": "train"}, {"save_best": True}, "needs split=valid"),
    ],
)
def test_a_faulty_sweep_is_refused_before_it_starts(run, grid, options, message):
    with pytest.raises(D2TError, match=message):
        d2tjax.sweep(run, grid, **options)
    assert not (d2tjax.load(run).folder.path / "sweep.jsonl").exists()


def test_settings_that_hold_the_weights_in_different_forms_share_a_sweep(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setattr("d2tjax.layers.weights._WORTH_TURNING", 1)
    # With no room to keep its results, the encoder runs for each setting.
    monkeypatch.setattr("d2tjax.runtime.generation._MOST_MEMORY_BYTES", 0)
    run = str(shutil.copytree(trained.folder.path, tmp_path / "run"))
    alone = {"devices": 1, "decode.batch_size": 1}
    rows = d2tjax.sweep(run, alone | {"decode.beam_size": "1,2"})
    assert [row["decode.beam_size"] for row in rows] == [1, 2]
    assert rows[1]["bleu"] == d2tjax.evaluate(run, "valid", alone | {"decode.beam_size": 2})["bleu"]
