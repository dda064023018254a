"""The one type that every corpus and file is read into."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple


class Record(NamedTuple):
    """One cell of a table. A running text, such as a sentence to translate, is a cell too."""

    field: str
    value: str


class Source(NamedTuple):
    """What a text is about, in named parts."""

    records: tuple[Record, ...]
    placeholders: tuple[tuple[str, str], ...] = ()
    """The values that delexicalisation took out of `records`, each after its placeholder."""

    @property
    def key(self) -> tuple[Record, ...]:
        """Equal for equal inputs, whatever the order and the case of their fields."""
        return tuple(sorted(Record(field.casefold(), value) for field, value in self.records))


class Example(NamedTuple):
    source: Source
    references: tuple[str, ...] = ()
    id: str | None = None
    place: str = ""
    """Where it came from, for messages: `menu.csv, line 7`."""
    rows: tuple[int, ...] = ()
    """The rows of its file that have this input, counted from 0."""


def group_by_input(rows: Iterable[Example]) -> list[Example]:
    """One example for each distinct input, in order of first appearance, with all its texts."""
    groups: dict[tuple[Record, ...], list[Example]] = {}
    for row in rows:
        groups.setdefault(row.source.key, []).append(row)
    return [
        group[0]._replace(
            references=tuple(text for row in group for text in row.references),
            rows=tuple(number for row in group for number in row.rows),
        )
        for group in groups.values()
    ]


def digest(content: object) -> str:
    """A hash of JSON-like content that is the same in every process."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def fingerprint(examples: Iterable[Example]) -> str:
    """Changes when the examples do, and not when their file is moved or saved another way."""
    return digest([digest((example.source.key, example.references)) for example in examples])
