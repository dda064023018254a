"""Tags on the words of a passage: from a row's columns, and onto any tokeniser's tokens."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import regex
from jaxtyping import Int

from d2tjax.data.cells import cell_text
from d2tjax.data.delexicalise import mentions
from d2tjax.data.example import ANSWER, Record, Source, Tag
from d2tjax.data.tokenisers import GLUE, Tokeniser, has_unspaced
from d2tjax.data.uses import WORDS
from d2tjax.errors import D2TError

Labels = Mapping[str, Mapping[str, int]]
"""For each kind of tag, the number of each label. 0 is for no label, or an unknown one."""

_OUTSIDE = "O"
_SPACED, _CHARACTERS = regex.compile(r"\S+"), regex.compile(r"\S")


def passages(records: Iterable[Record]) -> list[str]:
    """The values, longest first."""
    return sorted((record.value for record in records), key=len, reverse=True)


def answer_tag(
    records: Sequence[Record], answer: str, place: str, earlier: int | None = None
) -> Tag:
    """The first mention, or the one that follows `earlier` times the answer's characters."""
    for value in passages(records):
        starts = [found.start() for found in _occurrences(answer, value)][earlier:]
        if earlier is None:
            whole = mentions(answer, value, False) or mentions(answer, value)
            starts = [start for start, _ in whole] or starts
        if starts:
            return Tag(ANSWER, "", starts[0], starts[0] + len(answer), value)
    raise D2TError(f"{place}: the answer {answer!r} is not in its passage")


def earlier_occurrences(cells: Iterable[Any], answer: str, start: str, place: str) -> int:
    """`start` counts the characters of a cell as it was written, before any tidying."""
    at = -1
    with contextlib.suppress(ValueError):
        at = int(number) if (number := float(start)).is_integer() else -1
    for cell in cells if at >= 0 else ():
        if isinstance(cell, str) and cell_text(cell[at:], ANSWER, place).startswith(answer):
            before, whole = (cell_text(text, ANSWER, place) for text in (cell[:at], cell))
            if whole != answer:
                return sum(found.start() < len(before) for found in _occurrences(answer, whole))
    raise D2TError(f"{place}: the answer {answer!r} does not start at character {start}")


def _occurrences(part: str, text: str) -> Iterator[Any]:
    return regex.finditer(regex.escape(part), text, overlapped=True)


def column_tags(records: Sequence[Record], kind: str, cell: Any, place: str) -> list[Tag]:
    """One label for each word or Chinese character of the longest value that fits."""
    items = cell if isinstance(cell, list | tuple) else cell_text(cell, kind, place).split()
    values = passages(records) or [""]
    cuts = [(value, _SPACED) for value in values]
    cuts += [(value, _CHARACTERS) for value in values if has_unspaced(value)]
    for value, unit in cuts:
        if len(words := list(unit.finditer(value))) == len(items):
            break
    else:
        count = len((_CHARACTERS if has_unspaced(values[0]) else _SPACED).findall(values[0]))
        raise D2TError(f"{place}: {kind!r} has {len(items)} tags for {count} tokens")
    labels = (cell_text(item, kind, place) for item in items)
    pairs = zip(labels, words, strict=True)
    return [
        Tag(kind, label, word.start(), word.end(), value)
        for label, word in pairs
        if label != _OUTSIDE
    ]


def case_tags(value: str) -> Iterator[Tag]:
    for word in WORDS.finditer(value):
        if not (text := word[0]).islower():
            shape = "upper" if text.isupper() and text[1:] else "title" if text[0].isupper() else ""
            yield Tag("case", shape or "other", word.start(), word.end(), value)


def spellings(tag: Tag) -> tuple[str, str]:
    """The labels of its first token, and of its others."""
    return f"B {tag.label}", f"I {tag.label}"


def aligned(source: Source, tokeniser: Tokeniser, labels: Labels) -> Int[np.ndarray, "N kinds"]:
    """For each token of the values, in order. It has a tag if they share a character."""
    parts, columns = [], {kind: column for column, kind in enumerate(labels)}
    for record in source.records:
        starts, ends = _spans(record.value, tokeniser.split(record.value))
        parts.append(part := np.zeros((len(starts), len(labels)), np.int32))
        tags = [tag for tag in source.tags if tag.value == record.value and tag.kind in labels]
        firsts = np.searchsorted(ends, [tag.start for tag in tags], "right")
        lasts = np.searchsorted(starts, [tag.end for tag in tags])
        for tag, first, last in zip(tags, firsts, lasts, strict=True):
            opening, inside = (labels[tag.kind].get(label, 0) for label in spellings(tag))
            part[first:last, columns[tag.kind]] = [opening, *[inside] * (last - first - 1)]
    return np.concatenate(parts)


def _spans(text: str, tokens: Sequence[str]) -> tuple[list[int], list[int]]:
    starts, ends = [], [0]
    for token in tokens:
        spelt = token.replace(GLUE, "")
        starts.append(text.index(spelt, ends[-1]))
        ends.append(starts[-1] + len(spelt))
    return starts, ends[1:]
