"""One turn of one side of a race, each in a process of its own.

A turn returns its `value` (a rate, or seconds for a whole run) and the figures to show beside it.
"""

import functools
import json
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import TORCH_ENVIRONMENT, Finished, program, run
from benchmarks.workloads import Student, Workload

Turn = dict[str, float]
WORKERS = Path(__file__).parent / "workers"
WINDOWS = 4
"""Of `Workload.window` steps each. The first is warm-up."""
OPENNMT_EPOCHS = 4


def _ours(*arguments: object, **environment: str) -> Finished:
    return run(sys.executable, *arguments, environment=environment)


@functools.cache
def _compiled(*race: object) -> tempfile.TemporaryDirectory[str]:
    """Each race starts with nothing compiled; its later turns reuse the first one's programs."""
    return tempfile.TemporaryDirectory()


def rate(windows: list[tuple[float, float]]) -> float:
    """Tokens per second after warm-up, from the (tokens, rate) of each logged window."""
    timed = windows[1:]
    assert len(timed) == WINDOWS - 1, windows
    return sum(tokens for tokens, _ in timed) / sum(tokens / rate for tokens, rate in timed)


def ours_train(workload: Workload, precision: str) -> Turn:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        steps = f"train.steps={WINDOWS * workload.window}", f"train.log_every={workload.window}"
        arguments = *workload.train_arguments(out), *steps, f"train.precision={precision}"
        if isinstance(workload, Student):
            arguments += ("teacher=none",)
        cache = _compiled(workload, precision).name
        done = _ours("-m", "d2tjax", *arguments, JAX_COMPILATION_CACHE_DIR=cache)
        events = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    windows = [(e["tokens"], e["tokens_per_second"]) for e in events if e["event"] == "train"]
    compiling = sum(e["seconds"] for e in events if e["event"] == "compile")
    return {"value": rate(windows), "compile_seconds": compiling} | _costs(done)


def _costs(done: Finished) -> Turn:
    return {"process_seconds": done.seconds, "peak_gb": done.peak_gb}


def ours_whole_run(workload: Workload, precision: str) -> Turn:
    """From nothing: no prepared data and no compiled programs."""
    out = workload.folder / "run"
    shutil.rmtree(out, ignore_errors=True)
    with tempfile.TemporaryDirectory() as cache:
        arguments = *workload.train_arguments(out), f"train.precision={precision}"
        return {"value": _ours("-m", "d2tjax", *arguments, D2TJAX_CACHE=cache).seconds}


def trained_run(workload: Workload) -> Path:
    out = workload.home / "run"
    if not (out / "stages" / "main" / "result.json").exists():
        is_taught = isinstance(workload, Student) and workload.learns_from_rival
        teacher = [f"teacher={trained_run(workload.rival)}"] if is_taught else []
        print(f"training {out}", file=sys.stderr)
        _ours("-m", "d2tjax", *workload.train_arguments(out), *teacher)
    return out


def ours_decode(workload: Workload, precision: str, batch_size: int) -> Turn:
    result, texts = ours_timed(workload, workload.folder / "test.json", precision, batch_size)
    return result | workload.quality(texts)


def ours_timed(
    workload: Workload, records: Path, precision: str, batch_size: int
) -> tuple[Turn, list[str]]:
    arguments = trained_run(workload), records, batch_size, precision
    cache = _compiled(workload, precision, batch_size).name
    done = _ours(WORKERS / "d2tjax_decode.py", *arguments, JAX_COMPILATION_CACHE_DIR=cache)
    result = json.loads(done.output)
    texts = result.pop("outputs")
    return result | {"process_seconds": done.seconds}, texts


def _opennmt_train(workload: Workload, folder: Path, steps: int | None) -> Finished:
    """The settings are those of the `pointer-generator` recipe. None trains all its epochs."""
    data, config = workload.folder, workload.config
    pairs = len((data / "train.src").read_text().splitlines())
    epoch = math.ceil(pairs / config.train.batch_size)
    splits = ("train", "valid") if steps is None else ("train",)
    settings = {
        "data": {s: {"path_src": f"{data}/{s}.src", "path_tgt": f"{data}/{s}.tgt"} for s in splits},
        "save_data": f"{folder}/data",
        "src_vocab": f"{folder}/vocabulary",
        "save_model": f"{folder}/model",
        "share_vocab": True,
        "share_embeddings": True,
        "word_vec_size": config.model.embedding,
        "hidden_size": config.model.decoder.size,
        "layers": 1,
        "encoder_type": "brnn",
        "global_attention": {"bilinear": "general", "additive": "mlp"}[config.model.attention],
        "copy_attn": True,
        "reuse_copy_attn": True,
        "dropout": [config.model.dropout],
        "batch_size": config.train.batch_size,
        "valid_batch_size": config.train.batch_size,
        "bucket_size": pairs,
        "num_workers": 0,
        "optim": "adam",
        "learning_rate": 0.002,
        "start_decay_steps": 2 * epoch,
        "decay_steps": epoch,
        "train_steps": steps or OPENNMT_EPOCHS * epoch,
        "valid_steps": epoch,
        "report_every": workload.window,
        "seed": 1,
    }
    if config.model.decoder.coverage:
        settings |= {"coverage_attn": True, "lambda_coverage": config.loss.coverage}
        settings |= dict.fromkeys(("src_vocab_size", "tgt_vocab_size"), config.data.vocabulary_size)
    file = folder / "settings.yaml"
    file.write_text(json.dumps(settings))
    vocabulary = run(program("opennmt", "onmt_build_vocab"), "-config", file, "-n_sample", -1)
    training = run(program("opennmt", "onmt_train"), "-config", file)
    return training._replace(seconds=vocabulary.seconds + training.seconds)


def opennmt_train(workload: Workload) -> Turn:
    with tempfile.TemporaryDirectory() as scratch:
        done = _opennmt_train(workload, Path(scratch), WINDOWS * workload.window)
    windows = re.findall(r"bsz: +\d+/ *(\d+)/ *\d+; +\d+/ *(\d+) tok/s", done.log)
    return {"value": rate([(int(a), int(b)) for a, b in windows])} | _costs(done)


def opennmt_whole_run(workload: Workload) -> Turn:
    folder = workload.folder / "opennmt"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return {"value": _opennmt_train(workload, folder, None).seconds}


def opennmt_decode(workload: Workload, batch_size: int) -> Turn:
    if not list(workload.folder.glob("opennmt/*.pt")):
        opennmt_whole_run(workload)
    (model,) = workload.folder.glob("opennmt/*.pt")
    return peer_decode("opennmt", workload, model, batch_size)


def ctranslate2_decode(workload: Workload, batch_size: int) -> Turn:
    """With the weights of our own run."""
    model = workload.folder / "ctranslate2"
    run(
        program("ctranslate2", "python"),
        WORKERS / "ctranslate2_convert.py",
        trained_run(workload),
        model,
    )
    return peer_decode("ctranslate2", workload, model, batch_size)


def peer_decode(peer: str, workload: Workload, model: Path, batch_size: int) -> Turn:
    worker = WORKERS / f"{peer}_decode.py"
    # CTranslate2 is faster with glibc's defaults.
    environment = TORCH_ENVIRONMENT if peer != "ctranslate2" else {}
    done = run(
        program(peer, "python"),
        worker,
        model,
        workload.folder / "test.src",
        batch_size,
        environment=environment,
    )
    result = json.loads(done.output)
    texts = workload.texts_of(result.pop("outputs"))
    return result | workload.quality(texts) | {"process_seconds": done.seconds}
