"""Score a file of outputs against a corpus or a file of references."""

from collections.abc import Sequence
from typing import Any

from d2tjax.config.resolve import Overrides, parse_overrides
from d2tjax.data.datasets import Dataset, data_settings, split_name
from d2tjax.data.example import Example
from d2tjax.evaluation.outputs import read_outputs
from d2tjax.metrics.scorer import Names, Scorer
from d2tjax.storage import PathLike


def read_references(
    references: PathLike, split: str | None, overrides: Overrides
) -> tuple[Sequence[Example], str]:
    """A corpus's test split or a whole file, unless `split` names another, and its convention."""
    config = data_settings(references, overrides)
    dataset = Dataset(config, prepare=False)
    if dataset.is_file and split_name(split or "test") == "test" and config.test is None:
        return dataset.whole_file, dataset.convention("train")
    name = split_name(split or dataset.usual_split())
    return dataset.as_found(name) or dataset.require(name), dataset.convention(name)


def score_file(
    outputs: PathLike,
    references: PathLike,
    split: str | None = None,
    overrides: Overrides = None,
    metrics: Names = None,
    *,
    convention: str | None = None,
    intervals: bool = False,
    against: PathLike | None = None,
) -> dict[str, Any]:
    changes, extractor = parse_overrides(overrides), None
    if "extractor" in changes:
        from d2tjax.runtime.loading import load_extractor

        extractor = load_extractor(changes.pop("extractor"))
    examples, usual = read_references(references, split, changes)
    scorer = Scorer.of(examples, metrics, convention or usual, extractor)
    texts = read_outputs(outputs, examples, scorer.is_paired)
    others = None if against is None else read_outputs(against, examples, scorer.is_paired)
    return scorer(texts, intervals, others)
