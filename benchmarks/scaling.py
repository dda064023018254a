"""Large inputs: `python -m benchmarks.scaling scores|wikibio [ARTICLES]|rows [N]|feed`."""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.peers import run
from d2tjax import recipes
from d2tjax.config.schema import Data
from d2tjax.data import synthetic
from d2tjax.data.batching import Batches
from d2tjax.data.datasets import Dataset
from d2tjax.data.learning import learn_features
from d2tjax.metrics import Scorer

_METRICS = {
    "overlap": "bleu,nist,rouge_l,cider,chrf",
    "diversity": "distinct_2,repetition_2,forward_bleu",
    "self_bleu": "self_bleu",
}
_ONE_PASS = """
import resource, time
started = time.perf_counter()
from d2tjax import recipes
from d2tjax.data.batching import Batches
from d2tjax.data.datasets import Dataset
from d2tjax.data.learning import learn_features
config = recipes.load("structure-aware", {"data.source": "wikibio"})
examples = Dataset(config.data).split("train")
built = time.perf_counter()
features = learn_features(examples, config.data)
batches = Batches((features.encode(each, config.data) for each in examples), config.train, 0)
for step in range(batches.steps_per_epoch):
    batches.at(step)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(built - started, time.perf_counter() - built, peak)
"""


def scores() -> dict[str, object]:
    """E2E's training texts, each scored against the next two; the median of five turns."""
    texts = [
        t for each in Dataset(Data(source="e2e"), False).split("train") for t in each.references
    ]
    random.Random(0).shuffle(texts)

    def seconds(metrics: str, count: int, first: int) -> float:
        references = [tuple(texts[at + 1 : at + 3]) for at in range(first, first + count)]
        started = time.perf_counter()
        Scorer(references, metrics)(texts[first : first + count])
        return time.perf_counter() - started

    results: dict[str, object] = {}
    for name, metrics in _METRICS.items():
        turns = [
            [seconds(metrics, size, 2000 * turn) for size in (2000, 20_000)] for turn in range(5)
        ]
        small, large = map(statistics.median, zip(*turns, strict=True))
        results[name] = {"seconds": [small, large], "ratio": large / small}
    return results


def wikibio(articles: str = "58266") -> dict[str, object]:
    """The sample's articles over and over, each with a new name, so the vocabulary grows too."""
    sample = Path(os.environ["D2TJAX_CORPORA"]).expanduser() / "wikibio"
    boxes, texts = (
        (sample / f"train.{end}").read_text().splitlines() for end in ("box", "summary")
    )
    results = {}
    for count in (int(articles), 10 * int(articles)):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "wikibio"
            folder.mkdir()
            with (
                (folder / "train.box").open("w") as box,
                (folder / "train.summary").open("w") as out,
            ):
                for number in range(count):
                    box.write(f"alias_1:n{number}\t{boxes[number % len(boxes)]}\n")
                    out.write(f"n{number} {texts[number % len(texts)]}\n")
            os.environ.update(D2TJAX_CORPORA=scratch, D2TJAX_CACHE=scratch)
            figures = map(float, run(sys.executable, "-c", _ONE_PASS).output.split())
        results[str(count)] = dict(zip(("build_s", "pass_s", "peak_gb"), figures, strict=True))
    return dict(results)


def rows(count: str = "1000000") -> dict[str, object]:
    """Training with no recipe on so many made rows, for 300 steps a stage, and texts for all."""
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        file, tenth, out = (Path(scratch, name) for name in ("all.csv", "tenth.csv", "run"))
        synthetic.write(file, int(count))
        synthetic.write(tenth, int(count) // 10)
        commands = {
            "train": ("train", "--data", file, "--out", out, "train.steps=300"),
            "generate a tenth": ("generate", out, tenth),
            "generate": ("generate", out, file),
        }
        for name, arguments in commands.items():
            done = run(sys.executable, "-m", "d2tjax", *arguments, environment={})
            results[name] = {"seconds": done.seconds, "peak_gb": done.peak_gb}
            print(name, results[name], file=sys.stderr)
    return dict(results)


def feed() -> dict[str, object]:
    """Real target tokens per second in five epochs of E2E's batches, built by one thread."""
    config = recipes.load("pointer-generator", {"data.source": "e2e"})
    examples = Dataset(config.data).split("train")
    features = learn_features(examples, config.data)
    batches = Batches((features.encode(each, config.data) for each in examples), config.train, 0)
    started = time.perf_counter()
    steps = range(5 * batches.steps_per_epoch)
    for step in steps:
        batches.at(step)
    rate = len(steps) * batches.tokens_per_step / (time.perf_counter() - started)
    return {"target_tokens_per_s": rate}


if __name__ == "__main__":
    case, *arguments = sys.argv[1:]
    cases: dict[str, Callable[..., object]] = {f.__name__: f for f in (scores, wikibio, rows, feed)}
    print(json.dumps(cases[case](*arguments), indent=2))
