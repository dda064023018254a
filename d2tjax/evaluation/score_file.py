"""Score a file of outputs against a corpus or a file of references."""

from collections.abc import Sequence
from typing import Any

from d2tjax.config.resolve import Overrides
from d2tjax.data.datasets import Dataset, data_settings, split_name
from d2tjax.evaluation.outputs import read_outputs
from d2tjax.metrics import score
from d2tjax.storage import PathLike


def score_file(
    outputs: PathLike,
    references: PathLike,
    split: str | None = None,
    overrides: Overrides = None,
    metrics: Sequence[str] | str | None = None,
) -> dict[str, Any]:
    """The references are a corpus's test split or a whole file, unless `split` names another."""
    config = data_settings(references, overrides)
    dataset, name = Dataset(config), split_name(split or "test")
    if dataset.corpus is None and name == "test" and config.test is None:
        examples = dataset.whole_file
    else:
        examples = dataset.require(name)
    texts = [example.references for example in examples]
    return score(
        read_outputs(outputs, examples), texts, metrics=metrics, tokenised=dataset.is_tokenised
    )
