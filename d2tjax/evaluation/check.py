"""Check any texts against their records, by what a run has learned."""

from typing import Any

from d2tjax.config.resolve import Overrides
from d2tjax.data.example import group_by_input
from d2tjax.data.files import read_file
from d2tjax.errors import D2TError
from d2tjax.evaluation.outputs import read_outputs
from d2tjax.runtime.loading import load_network
from d2tjax.storage import PathLike


def check(
    run: PathLike, rows: PathLike, outputs: PathLike | None = None, overrides: Overrides = None
) -> list[dict[str, Any]]:
    """What each text of `rows` lacks and adds, or each text that `outputs` has for them."""
    loaded = load_network(run, overrides)
    if loaded.checker is None:
        raise D2TError(f"{loaded.folder.path} has learned nothing of its fields; train it anew")
    examples = read_file(
        rows, loaded.config.data, targets=outputs is None, fields=loaded.known_fields
    )
    loaded.features.warn_of_unseen_fields(examples)
    if outputs is not None:
        examples = group_by_input(examples)
        pairs = zip(examples, read_outputs(outputs, examples), strict=True)
        examples = [example._replace(references=(text,)) for example, text in pairs]
    return [
        {"place": example.place, "text": text, **findings._asdict()}
        for example, text, findings in loaded.checker.of_references(examples)
    ]
