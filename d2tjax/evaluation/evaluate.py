"""Generate for a split of a run's data, and score it."""

from collections.abc import Sequence
from typing import Any

from d2tjax.config.resolve import Overrides
from d2tjax.data.datasets import Dataset, split_name
from d2tjax.data.example import fingerprint
from d2tjax.errors import D2TError
from d2tjax.metrics import Scorer
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.run import Run, settings_of, with_overrides
from d2tjax.storage import PathLike

_DATA_KEYS = ("data.source", "data.valid", "data.test")


def evaluate(
    run: Run | PathLike,
    split: str | None = None,
    overrides: Overrides = None,
    metrics: Sequence[str] | str | None = None,
) -> dict[str, Any]:
    """Scores on `split`: by default the test split, or the validation split if there is none."""
    if isinstance(run, Run):
        folder, config = run.folder, with_overrides(run.config, overrides, _DATA_KEYS)
    else:
        folder, config = RunFolder(run), settings_of(run, overrides, _DATA_KEYS)
    if config.decode.texts_per_row > 1:
        raise D2TError(
            "evaluate scores one text per input; set decode.n_best and decode.samples to 1"
        )
    dataset = Dataset(config.data)
    name = split_name(split or ("test" if dataset.split("test") else "valid"))
    examples = dataset.require(name)
    if dataset.is_held_out(name) and fingerprint(examples) != folder.read_manifest()[1][name]:
        raise D2TError(
            f"{dataset.source} has changed since training, so its {name} split is not the run's; "
            "name a file to score with data.test=FILE"
        )
    scorer = Scorer([example.references for example in examples], metrics, dataset.is_tokenised)
    run = run if isinstance(run, Run) else Run(folder, config)
    outputs = [each.text for each in run.decode(examples, config)]
    run.log_compilation()
    return {"split": name, **scorer(outputs)}
