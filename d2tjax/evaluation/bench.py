"""Time decoding from text to text, or training steps, over a grid of settings."""

import contextlib
import itertools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from d2tjax.config.resolve import Overrides
from d2tjax.config.schema import Config
from d2tjax.data.datasets import Dataset
from d2tjax.data.example import Example, without_references
from d2tjax.errors import D2TError
from d2tjax.evaluation import stopwatch
from d2tjax.evaluation.evaluate import DATA_KEYS, split_of
from d2tjax.evaluation.grid import Grid
from d2tjax.evaluation.measurements import Measurements
from d2tjax.evaluation.sweep import Row, as_list
from d2tjax.messages import log
from d2tjax.metrics.scorer import Scorer
from d2tjax.runtime import hosts, process
from d2tjax.runtime.candidates import Candidate, Edited
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder, weights_digest
from d2tjax.runtime.network_run import NetworkRun
from d2tjax.runtime.run import settings_of
from d2tjax.storage import PathLike

_BATCH_SIZES = (1, 32)


def bench(
    runs: Sequence[PathLike] | PathLike,
    grid: Overrides = None,
    *,
    train: bool = False,
    random_length: int | None = None,
    inputs: int = 1000,
    seconds: float = 2.0,
) -> list[Row]:
    """One row of timings for each run and combination of settings, from up to `inputs` of its data.

    With `random_length`, each of `runs` is a recipe. It gets random weights, and every text is
    forced to that many tokens. With `train`, training steps are timed in place of decoding.
    """
    if inputs < 1 or (random_length is not None and random_length < 1):
        raise D2TError("the number of inputs and the forced length must be at least 1")
    axes = Grid(grid, own=("devices", "split", *(("train.batch_size",) if train else ())))
    if not train:
        axes.axes.setdefault("decode.batch_size", list(_BATCH_SIZES))
    elif idle := [key for key in axes.axes if key.startswith("decode.") or key == "split"]:
        raise D2TError(f"{idle[0]} would have no effect on training steps")
    names = as_list(runs)
    with _folders(names, axes, random_length) as folders:
        configs = [
            (name, folder, settings_of(folder, axes.fixed | {"devices": count}, DATA_KEYS))
            for (name, folder), count in itertools.product(
                zip(names, folders, strict=True), axes.axes.get("devices", [None])
            )
        ]
        axes.refuse_idle(cell for *_, config in configs for cell in axes.cells(config))
        for *_, config in configs:
            Devices.first(config.devices)
        rows = []
        for name, folder, config in configs:
            run = NetworkRun(RunFolder(folder), config)
            label = {
                "weights": "random" if random_length else "trained",
                "devices": run.devices.count * hosts.count(),
            }
            timed = (
                _training(run, axes, seconds)
                if train
                else _decoding(run, axes, inputs, seconds, not random_length)
            )
            weights = weights_digest(run.params)
            for result in timed:
                row = label | result | {"machine": stopwatch.machine(run.devices)}
                entry = {"weights": weights, "result": row}
                try:
                    Measurements(run.folder, "bench").add(entry)
                except OSError as error:
                    log.warning(f"cannot keep the timing for reports: {error}")
                rows.append({"run": name, **row})
                log.info(f"{name}: {row['tokens_per_second']:,.0f} tokens/s")
    return rows


@contextlib.contextmanager
def _folders(names: list[str], axes: Grid, random_length: int | None) -> Iterator[list[str]]:
    if random_length is None:
        yield names
        return
    from d2tjax.evaluation.random_run import write_random_run

    if forced := {"decode.min_length", "decode.max_length"} & axes.axes.keys():
        raise D2TError(f"{forced.pop()} would have no effect: the length is forced")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [f"{scratch}/{number}" for number in range(len(names))]
        for recipe, folder in zip(names, folders, strict=True):
            write_random_run(recipe, axes.fixed, random_length, RunFolder(folder))
        axes.fixed = {}
        yield folders


def _training(run: NetworkRun, axes: Grid, seconds: float) -> Iterator[Row]:
    from d2tjax.evaluation.bench_training import time_training

    for batch_size in axes.axes.get("train.batch_size", [None]):
        with process.nothing_compiled():
            yield time_training(run, batch_size, seconds)


def _decoding(
    run: NetworkRun, axes: Grid, inputs: int, seconds: float, scored: bool
) -> Iterator[Row]:
    dataset = Dataset(run.config.data, prepare=False)
    for split in axes.axes.get("split", [None]):
        name, examples = split_of(run.folder, dataset, split)
        count = min(inputs, len(examples))
        examples = [examples[at * len(examples) // count] for at in range(count)]
        scorer = Scorer.of(examples, "bleu", dataset.convention(name)) if scored else None
        for shown, config in axes.cells(run.config):
            with process.nothing_compiled():
                timings, found = _time_decoding(
                    NetworkRun(run.folder, config), examples, config, seconds
                )
            quality = {"bleu": scorer([each.text for each in found])["bleu"]} if scorer else {}
            yield {
                "split": name,
                "decode.search": config.decode.search,
                **shown,
                **timings,
                **quality,
            }


def _time_decoding(
    run: NetworkRun, examples: list[Example], config: Config, seconds: float
) -> tuple[Row, list[Candidate]]:
    """Each call is one whole batch, so the last is filled up from the first inputs."""
    size, examples = config.decode.batch_size, without_references(examples)
    batches = [
        [examples[at % len(examples)] for at in range(start, start + size)]
        for start in range(0, len(examples), size)
    ]

    def decode(batch: list[Example]) -> list[Candidate]:
        encoded = run.encode(batch, config)
        return [best for best, *_ in run.generator(run.params, encoded, config.decode, config.seed)]

    found = [each for batch in batches for each in decode(batch)]
    times = stopwatch.time_calls(decode, batches, seconds)
    rate = size / statistics.fmean(times)
    tokens = statistics.fmean(each.length for each in found)
    rounds = [each.rounds for each in found if isinstance(each, Edited)]
    work: dict[str, Any] = {"rounds": statistics.fmean(rounds)} if rounds else {"steps": tokens + 1}
    rates = {"texts_per_second": rate, "tokens_per_second": rate * tokens}
    costs = stopwatch.costs(run.generator.programs.values(), run.devices)
    return stopwatch.latencies(times) | rates | work | costs, found[: len(examples)]
