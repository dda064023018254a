import json
import shutil
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import d2tjax
from d2tjax import D2TError
from d2tjax.config.schema import Train
from d2tjax.data import synthetic
from d2tjax.runtime.optimiser import learning_rate
from d2tjax.runtime.validation import has_stalled, ranked
from tests.helpers import TINY, assert_same_training, assert_trees_close, words


@pytest.fixture
def train(cafes, tmp_path):
    def train(name, settings=None, data=cafes):
        return d2tjax.train(
            "pointer-generator", data=data, out=tmp_path / name, overrides=TINY | (settings or {})
        )

    return train


def events(run, kind):
    lines = (run.folder.path / "log.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_killed_run_resumes_to_the_parameters_of_an_unbroken_one(train, cafes, tmp_path, capsys):
    """github.com/joeynmt/joeynmt/issues/125"""
    settings = {"train.steps": 400, "train.checkpoint_every": 25, "train.log_every": 25}
    settings |= {"train.validate_every": 50, "train.average": 3}
    arguments = [
        "train",
        "pointer-generator",
        "--data",
        cafes,
        "--out",
        tmp_path / "killed",
        *words(TINY | settings),
    ]
    stage = tmp_path / "killed" / "stages" / "main"
    with subprocess.Popen([sys.executable, "-m", "d2tjax", *arguments]) as process:
        while not (stage / "checkpoints" / "100").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (stage / "result.json").exists()

    resumed, unbroken = train("killed", settings), train("unbroken", settings)
    assert "resuming from step" in capsys.readouterr().err
    assert_same_training(resumed.params, unbroken.params)
    losses = [[(e["step"], e["loss"]) for e in events(run, "train")] for run in (resumed, unbroken)]
    assert losses[0] == losses[1]
    assert list((tmp_path / "killed" / "tensorboard" / "main").glob("events.*"))


def test_more_steps_continue_a_finished_run(train, tmp_path):
    often = {"train.validate_every": 4, "train.average": 2}
    train("longer", often | {"train.steps": 7})
    longer = train("longer", often | {"train.log_every": 3, "decode.beam_size": 2})
    assert_same_training(longer.params, train("unbroken", often).params)
    before = files(tmp_path / "unbroken")
    train("unbroken", often)
    assert files(tmp_path / "unbroken") == before


def test_a_run_is_never_overwritten(train, cafes, tmp_path):
    train("run")
    before = files(tmp_path / "run")
    with pytest.raises(D2TError, match=r"seed \(0 -> 1\), model\.dropout \(0\.1 -> 0\.3\)"):
        train("run", {"seed": 1, "model.dropout": 0.3})
    edited = tmp_path / "edited.csv"
    edited.write_text(cafes.read_text().replace("Meals are", "Food is"))
    with pytest.raises(D2TError, match=r"data\.source"):
        train("run", data=edited)
    assert files(tmp_path / "run") == before
    train("run", data=shutil.copy(cafes, tmp_path / "moved.csv"))

    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("keep")
    with pytest.raises(D2TError, match="not a run folder"):
        train("notes")


def test_bad_data_leaves_no_folder(train, tmp_path):
    with pytest.raises(D2TError, match=r"cafes\.csv, line \d+: the text has"):
        train("run", {"data.max_target_tokens": 12})
    assert not (tmp_path / "run").exists()


def test_a_non_finite_state_is_never_saved(train, tmp_path):
    """github.com/abisee/pointer-generator/issues/4"""
    wild = {"train.optimiser": "sgd", "train.clip_norm": None, "train.weight_decay": 1e8}
    with pytest.raises(D2TError, match=r"non-finite .* step \d+ is intact"):
        train("run", wild | {"train.learning_rate": 1, "train.checkpoint_every": 1})
    saved = sorted((tmp_path / "run" / "stages" / "main" / "checkpoints").glob("[0-9]*"))
    assert saved
    from orbax.checkpoint import v1 as ocp

    for path in saved:
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(ocp.load(path)))


def test_the_best_checkpoints_are_averaged(train):
    settings = {"train.validate_every": 4}
    run = train("mean", settings | {"train.average": 2})
    assert run.folder.stage("main").read_result()["chosen"] == [12, 8]
    parts = [train(f"until-{steps}", settings | {"train.steps": steps}).params for steps in (8, 12)]
    assert_trees_close(run.params, jax.tree.map(lambda a, b: (a + b) / 2, *parts))


def test_training_stops_early_and_keeps_the_best_weights(train, tmp_path):
    valid = tmp_path / "valid.csv"
    valid.write_text("name,text\nA,food food food pub pub the the a a is is\n")
    settings = {"data.valid": str(valid), "train.validate_every": 10, "train.patience": 2}
    settings |= {"train.learning_rate": 0.01}
    run = train("run", settings | {"train.steps": 500})
    result = run.folder.stage("main").read_result()
    best = min(events(run, "valid"), key=lambda event: event["loss"])["step"]
    assert (result["stalled"], result["chosen"], result["steps"]) == (True, [best], best + 20)
    assert_same_training(run.params, train("best", settings | {"train.steps": best}).params)


def test_a_decoded_score_can_choose_the_checkpoint(train):
    run = train("run", {"train.select": "chrf", "checks": True})
    assert events(run, "valid")[-1]["chrf"] == d2tjax.evaluate(run, "valid")["chrf"]
    history = [{"loss": 2, "bleu": 30}, {"loss": 1, "bleu": 20}, {"loss": 0.5, "bleu": 20}]
    assert ranked(history, "bleu") == [history[0], history[2], history[1]]
    assert has_stalled(history, Train(select="bleu", patience=2))
    assert not has_stalled(history, Train(select="loss", patience=2))


def test_a_later_stage_goes_on_from_the_earlier_one(train):
    stages = {"stages.tune.model.decoder.coverage": True, "stages.tune.loss.coverage": 1}
    run = train("run", stages | {"stages.tune.train.learning_rate": 1e-9})
    assert list(run.config.stages) == ["main", "tune"]
    assert "coverage" in run.params["decoder"]["attention"]
    assert "coverage" in events(run, "train")[-1]
    assert_trees_close(run.params["encoder"], run.folder.stage("main").read_weights()["encoder"])


def test_a_warm_start_keeps_what_it_knew_and_adds_new_words(train, trained, tmp_path):
    rows = [row | {"hours": f"late{i % 70}"} for i, row in enumerate(synthetic.rows(300, seed=9))]
    data = tmp_path / "more.jsonl"
    data.write_text("\n".join(map(json.dumps, rows)))
    start = {"init": str(trained.folder.path), "train.learning_rate": 1e-9}
    run = train("run", start, data=data)
    assert run.features.vocabulary_size > trained.features.vocabulary_size
    known = synthetic.rows(8, seed=4)
    assert run.generate(known) == trained.generate(known)
    with pytest.raises(D2TError, match="has another model"):
        train("other", start | {"model.embedding": 16})
    assert not (tmp_path / "other").exists()


def test_training_compiles_once_per_bucket(train, caplog):
    """github.com/huggingface/transformers/issues/11832"""
    with jax.log_compiles():
        run = train("run", {"train.buckets": 3, "train.batch_size": 14, "train.steps": 90})
    (compiled,) = events(run, "compile")
    assert compiled["shapes"] == 3
    assert caplog.text.count("Compiling jit(step)") == 3


@pytest.mark.parametrize(
    ("schedule", "later"),
    [("linear", 0.5), ("cosine", 0.5), ("inverse_sqrt", 0.5), ("constant", 1)],
)
def test_schedules_warm_up_then_decay(schedule, later):
    rate = learning_rate(Train(schedule=schedule, learning_rate=1, warmup=9), planned_steps=69)
    np.testing.assert_allclose([rate(0), rate(9), rate(39)], [1 / 9, 1, later], rtol=1e-5)
