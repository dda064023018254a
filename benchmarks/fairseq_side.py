"""fairseq's turns: training the Transformer, and training and decoding its Levenshtein one."""

import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import Finished, program, run
from benchmarks.sides import WINDOWS, Turn, peer_decode, rate, trained_run
from benchmarks.workloads import Student, Workload

_LEVENSHTEIN_RATE = 0.001


def _train(workload: Workload, data: Path, folder: Path, *more: str) -> Finished:
    """With the sizes and settings of our own recipe."""
    model, train = workload.config.model, workload.config.train
    preparing = run(
        program("fairseq", "fairseq-preprocess"),
        *("-s", "src", "-t", "tgt", "--joined-dictionary", "--destdir", folder / "bin"),
        *("--trainpref", data / "train", "--validpref", data / "valid"),
    )
    sizes = [
        word
        for name, part in (("encoder", model.encoder), ("decoder", model.decoder))
        for word in (
            f"--{name}-layers={part.layers}",
            f"--{name}-embed-dim={model.embedding}",
            f"--{name}-ffn-embed-dim={part.feed_forward}",
            f"--{name}-attention-heads={part.heads}",
            f"--{name}-normalize-before",
        )
    ]
    system = ["--arch=transformer", "--criterion=label_smoothed_cross_entropy"]
    if model.edits:
        system = [
            *("--arch=levenshtein_transformer", "--criterion=nat_loss", "--task=translation_lev"),
            *("--noise=random_delete", "--early-exit=" + ",".join([str(model.decoder.layers)] * 3)),
        ]
    training = run(
        program("fairseq", "fairseq-train"),
        *(folder / "bin", "--cpu", *system, *sizes, "--share-all-embeddings"),
        *(f"--dropout={model.dropout}", f"--batch-size={train.batch_size}"),
        f"--label-smoothing={workload.config.loss.label_smoothing}",
        *("--optimizer=adam", "--adam-betas=(0.9,0.98)", f"--clip-norm={train.clip_norm}"),
        *(f"--warmup-updates={train.warmup}", f"--log-interval={workload.window}"),
        *("--log-format=simple", "--num-workers=0", "--disable-validation"),
        *(f"--save-dir={folder}", *more),
    )
    return training._replace(seconds=preparing.seconds + training.seconds)


def train(workload: Workload) -> Turn:
    with tempfile.TemporaryDirectory() as scratch:
        done = _train(
            workload,
            workload.folder,
            Path(scratch),
            *(f"--lr={workload.config.train.learning_rate}", "--lr-scheduler=inverse_sqrt"),
            *(f"--max-update={WINDOWS * workload.window}", "--no-save"),
        )
    windows = []
    for logged in re.findall(r"train_inner.* wps=([\d.]+),.* wpb=([\d.]+), bsz=([\d.]+)", done.log):
        speed, tokens, texts = map(float, logged)
        # Its Levenshtein task counts the start of each text as a token.
        real = tokens - texts * workload.config.model.edits
        windows.append((real, speed * real / tokens))
    return {"value": rate(windows), "process_seconds": done.seconds}


def _trained_student(workload: Student) -> Path:
    """On the very texts that our student learned from."""
    folder = workload.folder / "fairseq"
    if not (folder / "done").exists():
        texts = json.loads((trained_run(workload) / "teacher_texts.json").read_text())
        print(f"training {folder}", file=sys.stderr)
        workload.write_pairs(folder, texts)
        updates = workload.peer_updates
        _train(
            workload,
            folder,
            folder,
            *(f"--lr={_LEVENSHTEIN_RATE}", "--lr-scheduler=polynomial_decay"),
            *(f"--total-num-update={updates}", f"--max-update={updates}", "--no-epoch-checkpoints"),
        )
        (folder / "done").touch()
    return folder


def decode(workload: Student, batch_size: int) -> Turn:
    return peer_decode("fairseq", workload, _trained_student(workload), batch_size)
