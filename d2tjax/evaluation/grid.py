"""Settings with several values each, as `key=a,b,c`, and their combinations for one run."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from d2tjax.config.effects import idle_keys
from d2tjax.config.resolve import Overrides, parse_overrides
from d2tjax.config.schema import Config
from d2tjax.errors import D2TError
from d2tjax.runtime.run import with_overrides

NOT_APPLICABLE = "n/a"
_SEARCH = "decode.search"


class Cell(NamedTuple):
    shown: dict[str, Any]
    """The value of each of the grid's keys, or `NOT_APPLICABLE`."""
    config: Config


class Grid:
    """`decode.*` and the `own` keys may have several values. Any other setting is `fixed`."""

    def __init__(self, settings: Overrides, own: Sequence[str]) -> None:
        self.fixed = parse_overrides(settings)
        if "seed" in self.fixed:
            self.fixed["decode.seed"] = self.fixed.pop("seed")
        varied = [key for key in self.fixed if key.startswith("decode.") or key in own]
        self.axes = {key: _values(key, self.fixed.pop(key)) for key in varied}

    def cells(self, config: Config) -> list[Cell]:
        """Combinations that differ only in keys without effect are one cell."""
        axes = {key: values for key, values in self.axes.items() if key.startswith("decode.")}
        cells: dict[tuple[Any, ...], Cell] = {}
        for values in itertools.product(*axes.values()):
            changes = _applicable(config, dict(zip(axes, values, strict=True)))
            changed = with_overrides(config, changes)
            shown = {
                key: getattr(changed.decode, key.removeprefix("decode."))
                if key in changes
                else NOT_APPLICABLE
                for key in axes
            }
            cells.setdefault(tuple(shown.values()), Cell(shown, changed))
        return list(cells.values())

    def refuse_idle(self, cells: Iterable[Cell]) -> None:
        """A key may leave out some runs or searches, but not all of them."""
        used = {
            key for cell in cells for key, value in cell.shown.items() if value != NOT_APPLICABLE
        }
        for key in self.axes:
            if key.startswith("decode.") and key not in used:
                raise D2TError(f"{key} would have no effect on any of these runs and searches")


def _values(key: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        given = [
            None if word == "null" else word for word in map(str.strip, given.split(",")) if word
        ]
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise D2TError(f"{key} has no value")
    return values


def _applicable(config: Config, changes: Mapping[str, Any]) -> dict[str, Any]:
    if not config.model.writes:
        raise D2TError("this needs a network that writes text, and the run holds none")
    search = changes.get(_SEARCH, config.decode.search)
    others = ("beam", "greedy", "sample") if config.decode.search == "edit" else ("edit",)
    if search in others:
        idle = {_SEARCH, *idle_keys(config)}
    else:
        idle = set(idle_keys(with_overrides(config, {_SEARCH: search})))
    return {key: value for key, value in changes.items() if key not in idle}
