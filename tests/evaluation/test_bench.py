import json
import shutil
from pathlib import Path

import jax
import pytest

import d2tjax
from d2tjax import D2TError
from tests.helpers import command

QUICK = {"seconds": 0, "inputs": 30}


@pytest.fixture
def run(trained, tmp_path):
    return str(shutil.copytree(trained.folder.path, tmp_path / "run"))


def test_each_setting_gets_its_timings_and_its_quality(run):
    counts = sorted({1, min(2, jax.device_count())})
    rows = d2tjax.bench(run, {"devices": counts, "decode.batch_size": 8}, **QUICK)
    assert [(row["devices"], row["calls"]) for row in rows] == [(count, 4) for count in counts]
    for row in rows:
        assert row["bleu"] == d2tjax.evaluate(run, overrides={"devices": 1})["bleu"]
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
        assert row["tokens_per_second"] == pytest.approx(
            row["texts_per_second"] * (row["steps"] - 1)
        )
        assert min(row["compile_seconds"], row["program_memory_mb"], row["peak_memory_mb"]) > 0
        assert (row["weights"], row["machine"]["jax"]) == ("trained", jax.__version__)


def test_training_steps_are_timed_and_change_no_weights(run):
    weights = d2tjax.load(run).stage_folder.checkpoints.parent / "weights.safetensors"
    before = weights.read_bytes()
    (row,) = d2tjax.bench(run, {"devices": 1, "train.batch_size": "8"}, train=True, **QUICK)
    assert (row["train.batch_size"], row["calls"]) == (8, 20)
    assert row["tokens_per_second"] > 0
    assert weights.read_bytes() == before


def test_random_weights_are_labelled_forced_to_a_length_and_not_scored(cafes, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    words = f"data.source={cafes}", "devices=1", "model.embedding=16", "data.vocabulary_size=99"
    options = "--random-length", 7, "--inputs", 2, "--seconds", 0, "--json"
    done = command("bench", "transformer", *words, "decode.batch_size=2", *options)
    (row,) = json.loads(done.stdout)
    assert (row["run"], row["weights"], row["steps"]) == ("transformer", "random", 8)
    assert "bleu" not in row
    assert "PjRt" not in done.stderr


def test_too_many_devices_are_refused_before_anything_is_timed(run):
    with pytest.raises(D2TError, match="devices=99, but JAX sees"):
        d2tjax.bench(run, {"devices": [1, 99]}, **QUICK)
    assert not Path(run, "bench.jsonl").exists()


@pytest.mark.parametrize(
    ("grid", "options"),
    [({"decode.rounds": "1,2"}, {}), ({"decode.beam_size": 2}, {"train": True})],
)
def test_a_key_without_effect_is_refused(run, grid, options):
    with pytest.raises(D2TError, match="would have no effect"):
        d2tjax.bench(run, grid, **options)
