"""Swap values that texts state word for word for placeholders, and back."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import regex

from d2tjax.data.example import Example, Record, Source
from d2tjax.data.lazy import spread
from d2tjax.data.tokenisers import LETTER, OPEN, SYMBOL, symbol

# A field is name-like when it has this many values and this share of texts quote them.
MIN_DISTINCT_VALUES = 10
MIN_QUOTED_SHARE = 0.8
_EXAMPLES_INSPECTED = 2000

_VALUE, _CAPITALISED = "value ", "Value "
_SYMBOLS = regex.compile(SYMBOL)
# Matches between two characters of one word or number, where no mention may start or end.
_INSIDE_WORD = regex.compile(
    rf"(?<={LETTER})(?={LETTER})|(?<=\d)(?=[.,:]\d)|(?<=\d[.,:])(?=\d)", regex.V1
)


def is_placeholder(token: str) -> bool:
    return token.startswith((OPEN + _VALUE, OPEN + _CAPITALISED))


def name_like_fields(
    examples: Sequence[Example], is_reworded: Callable[[Record], bool]
) -> list[str]:
    """The fields that have many values, which the texts nearly always quote."""
    values: dict[str, set[str]] = defaultdict(set)
    texts: Counter[str] = Counter()
    quoted: Counter[str] = Counter()
    for example in spread(examples, _EXAMPLES_INSPECTED):
        for field, value, *_ in itertools.filterfalse(is_reworded, example.source.records):
            values[field].add(value)
            texts[field] += len(example.references)
            quoted[field] += sum(bool(mentions(value, text)) for text in example.references)
    return [
        field
        for field, seen in values.items()
        if len(seen) >= MIN_DISTINCT_VALUES and quoted[field] >= MIN_QUOTED_SHARE * texts[field]
    ]


def delexicalise(example: Example, is_taken: Callable[[Record], bool]) -> Example:
    """`example` with placeholders for the values that are taken, in its records and its texts."""
    records = []
    names: dict[tuple[str, str], str] = {}
    seen: dict[str, int] = {}
    for record in example.source.records:
        field, value, *_ = record
        if is_taken(record):
            # Across rows, one value is one thing: a triple's object may be the next one's subject.
            key = "" if record.entity else field, value
            if key not in names:
                seen[field] = seen.get(field, 0) + 1
                names[key] = field if seen[field] == 1 else f"{field} {seen[field]}"
            record = record._replace(value=symbol(_VALUE + names[key]))
        records.append(record)
    taken = [(name, value) for (_, value), name in names.items()]
    placeholders = [(symbol(_VALUE + name), value) for name, value in taken]
    placeholders += [(symbol(_CAPITALISED + name), _capitalise(value)) for name, value in taken]
    return example._replace(
        source=example.source._replace(records=tuple(records), placeholders=tuple(placeholders)),
        references=tuple(_replace_mentions(text, taken) for text in example.references),
    )


def with_placeholders(text: str, source: Source) -> str:
    """Only where a value is spelt exactly, so that `relexicalise` gives `text` back."""
    prefix = OPEN + _VALUE
    taken = [
        (p[len(prefix) : -1], value) for p, value in source.placeholders if p.startswith(prefix)
    ]
    return _replace_mentions(text, taken, exact=True)


def relexicalise(text: str, source: Source) -> str:
    """`text` with the values of a delexicalised `source` put back."""
    values = dict(source.placeholders)
    return _SYMBOLS.sub(lambda match: values[match[0]], text)


def with_values(source: Source) -> Source:
    """A delexicalised `source` as it was."""
    values = dict(source.placeholders)
    return source._replace(
        records=tuple(
            record._replace(value=values[record.value]) if record.value in values else record
            for record in source.records
        )
    )


def _capitalise(value: str) -> str:
    return value[:1].upper() + value[1:]


@functools.lru_cache(maxsize=1024)
def _lower(text: str) -> str:
    """Lower case that keeps each character at its position."""
    return text.replace("İ", "I").lower()


def is_inside_word(text: str, position: int) -> bool:
    return bool(_INSIDE_WORD.match(text, position))


def mentions(value: str, text: str, any_case: bool = True) -> list[tuple[int, int]]:
    """The spans of `text` that are `value` as whole words."""
    spans = []
    needle, haystack = (_lower(value), _lower(text)) if any_case else (value, text)
    start = haystack.find(needle)
    while start >= 0:
        end = start + len(needle)
        if not is_inside_word(text, start) and not is_inside_word(text, end):
            spans.append((start, end))
        start = haystack.find(needle, start + 1)
    return spans


def _replace_mentions(text: str, taken: Iterable[tuple[str, str]], exact: bool = False) -> str:
    names: dict[str, list[str]] = defaultdict(list)
    for name, value in taken:
        names[value].append(name)
    found: list[tuple[int, int, str]] = []
    # Longer values go first, so that `The Mill` claims no part of `The Mill Road`.
    for value in sorted(names, key=len, reverse=True):
        used = 0
        for start, end in mentions(value, text):
            if exact and text[start:end] not in (value, _capitalise(value)):
                continue
            if all(end <= other[0] or other[1] <= start for other in found):
                raised = text[start:end] == _capitalise(value) != value
                # Fields that share a value take its mentions in turn.
                name = names[value][used % len(names[value])]
                found.append((start, end, symbol((_CAPITALISED if raised else _VALUE) + name)))
                used += 1
    for start, end, placeholder in sorted(found, reverse=True):
        text = text[:start] + placeholder + text[end:]
    return text
