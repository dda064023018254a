"""The slot error rate of E2E texts: what patterns read from a text, against its record."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from d2tjax.data.example import Record, Source
from d2tjax.errors import D2TError
from d2tjax.metrics.base import References, Scores, Statistics, Summed, Texts
from d2tjax.metrics.e2e_patterns import NAMES, PATTERNS
from d2tjax.metrics.ngrams import Values

_FIELDS = {field.casefold(): field for field in (*NAMES, *PATTERNS)}
# The corpus words each price and rating in two ways, and its texts use them interchangeably.
_SAME = {
    "priceRange": {"less than £20": "cheap", "£20-25": "moderate", "more than £30": "high"},
    "customer rating": {"1 out of 5": "low", "3 out of 5": "average", "5 out of 5": "high"},
}


class _Mention(NamedTuple):
    start: int
    end: int
    fact: Record


class SlotErrors(Summed):
    signature = "patterns:d2tjax-e2e-1|repeats:not-counted"

    def __init__(self, references: References) -> None:
        self._facts = [list(_facts(source)) for source in references.sources("ser")]
        # The settings of a sweep mostly agree on a text.
        self._errors = functools.lru_cache(maxsize=1 << 16)(self._count)

    def _count(self, number: int, text: str) -> tuple[int, ...]:
        return (*count_errors(text, self._facts[number]), len(self._facts[number]))

    def statistics(self, outputs: Texts) -> Statistics:
        return np.array([self._errors(*each) for each in enumerate(outputs.texts)], float)

    def of_sums(self, sums: Values, inputs: int) -> Scores:
        missing, added, wrong = (100 * sums[:3] / max(sums[3], 1)).tolist()
        parts = {"ser_missing": missing, "ser_added": added, "ser_wrong": wrong}
        return {"ser": missing + added + wrong, **parts}


def _facts(source: Source) -> Iterator[Record]:
    for name, value, *_ in source.records:
        field = _FIELDS.get(name.casefold(), name)
        fact = Record(field, _SAME.get(field, {}).get(value.lower(), value.lower()))
        if field not in NAMES and fact.value not in PATTERNS.get(field, ()):
            raise D2TError(f"ser has patterns only for E2E's records, and none for {name}[{value}]")
        yield fact


def count_errors(text: str, facts: list[Record]) -> tuple[int, int, int]:
    """The missing, added and wrong values. A value in the place of another is one error."""
    stated, given = _stated(" ".join(text.lower().split()), facts), set(facts)
    lacking, surplus = (Counter(f.field for f in each) for each in (given - stated, stated - given))
    wrong = (lacking & surplus).total()
    return lacking.total() - wrong, surplus.total() - wrong, wrong


def _stated(text: str, facts: list[Record]) -> set[Record]:
    """A mention inside a longer one is none, and of two in one place the record's wins."""
    own_names = [fact for fact in facts if fact.field in NAMES and fact not in _KNOWN]
    mentions = [
        _Mention(*match.span(), fact)
        for fact in (*_KNOWN, *own_names)
        for match in _pattern(fact).finditer(text)
    ]
    mentions.sort(key=lambda each: (each.start, -each.end, each.fact not in facts))
    stated, reached = set(), 0
    for _, end, fact in mentions:
        if end > reached:
            stated.add(fact)
            reached = end
    return stated


_KNOWN = dict.fromkeys(
    Record(field, value) for field, values in (NAMES | PATTERNS).items() for value in values
)


@functools.lru_cache(maxsize=1 << 12)
def _pattern(fact: Record) -> re.Pattern[str]:
    if fact.field in NAMES:
        name = re.escape(fact.value.removeprefix("the ")).replace("é", "[eé]")
        return re.compile(name)
    return re.compile(PATTERNS[fact.field][fact.value])
