"""From the values of a row, flat or nested, to text and records."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from d2tjax.data.example import Record, unnamed_row
from d2tjax.data.tokenisers import RESERVED, tidy
from d2tjax.errors import D2TError

MOST_LEVELS = 16
TRIPLE = ("subject", "predicate", "object")
# How TFDS's catalogue holds a table: a list of these.
_TFDS_CELL = {"column_header", "row_number", "content"}

Path = tuple[str, ...]
"""The names of the objects that hold a value, outermost first."""


def is_nested(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple | set)


def cell_text(value: Any, column: str, place: str) -> str:
    """A cell as text; a missing value is the empty text."""
    if not isinstance(value, str):
        if is_nested(value):
            raise D2TError(f"{place}: {column!r} holds a nested value, where a text is expected")
        if value is None or value != value:
            return ""
        value = str(value).lower() if isinstance(value, bool) else str(value)
    return tidy(checked(value, column, place))


def checked(text: str, column: str, place: str) -> str:
    if text.isascii():
        return text
    if found := RESERVED.search(text):
        raise D2TError(f"{place}: {column!r} holds U+{ord(found[0]):04X}, which is not a character")
    return unicodedata.normalize("NFC", text)


def filled(records: Iterable[Record], place: str) -> tuple[Record, ...]:
    """The records whose raw values hold any text, with their names tidied as the values are."""
    cleaned = (Record(*(cell_text(part, each.field, place) for part in each)) for each in records)
    return tuple(record for record in cleaned if record.value)


def references(cell: Any, column: str, place: str) -> tuple[str, ...]:
    items = cell if isinstance(cell, list) else [cell]
    texts = tuple(cell_text(item, column, place) for item in items)
    if not texts or not all(texts):
        raise D2TError(f"{place}: the text in {column!r} is empty")
    return texts


def triple_records(triples: Iterable[Sequence[Any]]) -> Iterator[Record]:
    """A row for each, so that a predicate which training never saw is still read as words."""
    for number, triple in enumerate(triples):
        for field, value in zip(TRIPLE, triple, strict=True):
            yield Record(field, value, unnamed_row("triples", number))


def nested_records(
    value: Any, path: Path, place: str, row: str = ""
) -> Iterator[tuple[Path, Record]]:
    """Objects give dotted fields, and lists give rows. Each record comes with its holders."""
    name = path[-1]
    if len(path) > MOST_LEVELS:
        raise D2TError(f"{place}: {path[0]!r} is nested more than {MOST_LEVELS} levels deep")
    if isinstance(value, Mapping):
        if value.keys() == _TFDS_CELL:
            own = cell_text(value["row_number"], name, place).zfill(6)
            field = cell_text(value["column_header"], name, place) or name
            yield path, Record(field, cell_text(value["content"], field, place), f"#{own}")
            return
        for key, inner in value.items():
            field = f"{name}.{cell_text(key, name, place)}"
            yield from nested_records(inner, (*path, field), place, row)
    elif not is_nested(value):
        yield path[:-1], Record(name, cell_text(value, name, place), row)
    elif not row and all(map(_is_triple, value)):
        yield from ((path, record) for record in filled(triple_records(value), place))
    else:
        for number, item in enumerate(sorted(value, key=str) if isinstance(value, set) else value):
            yield from nested_records(item, (*path, name), place, unnamed_row(row or name, number))


def _is_triple(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 3 and not any(map(is_nested, item))
