"""Phrases that state a value without quoting it, found by how well they predict the value."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from d2tjax.data.example import Example, Record, values_by_field

_WORDS = regex.compile(r"\w+")
_CLAUSES = regex.compile(r"\w[^.,;!?。，；]*")
_MOST_TEXTS = 12_000
_MOST_VALUES = 12
"""Only a field with few values has each of them stated often enough."""
_LEAST_TEXTS = 8
_LEAST_PURITY = 0.9
_LONGEST_MIDDLE = 2


class _Phrase(NamedTuple):
    """Such as `is`, ` not `, `open`. Phrases with the same outer words can replace each other."""

    left: str
    middle: str
    right: str


def _phrases(text: str) -> Iterator[tuple[_Phrase, int]]:
    """Each with the position of its middle. A whole clause is a phrase with no outer words."""
    words = list(_WORDS.finditer(text))
    for index, left in enumerate(words, 1):
        for right in words[index : index + _LONGEST_MIDDLE + 1]:
            yield _Phrase(left[0], text[left.end() : right.start()], right[0]), left.end()
    for clause in _CLAUSES.finditer(text):
        yield _Phrase("", clause[0], ""), clause.start()


class Paraphrases:
    def __init__(self, examples: Sequence[Example]) -> None:
        values = values_by_field(examples)
        pairs = [(each.source.records, text) for each in examples for text in each.references]
        texts: Counter[_Phrase] = Counter()
        beside: dict[Record, Counter[_Phrase]] = defaultdict(Counter)
        for records, text in pairs[:: len(pairs) // _MOST_TEXTS + 1]:
            if choices := [each for each in records if 1 < len(values[each.field]) <= _MOST_VALUES]:
                found = [phrase for phrase, _ in _phrases(text)]
                texts.update(found)
                for record in choices:
                    beside[record].update(found)

        # By field and outer words: each middle, and the value that it states.
        self._frames: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
        for (field, value, *_), counts in beside.items():
            for phrase, count in counts.items():
                if count >= max(_LEAST_TEXTS, _LEAST_PURITY * texts[phrase]):
                    self._frames[field, phrase.left, phrase.right][phrase.middle] = value

    def misstatements(self, records: Sequence[Record], text: str) -> dict[str, list[str]]:
        """For each field, versions of `text` that state another value than the record's."""
        versions: dict[str, list[str]] = defaultdict(list)
        for (left, middle, right), at in _phrases(text) if self._frames else ():
            for field, value, *_ in records:
                frame = self._frames.get((field, left, right))
                if frame and frame.get(middle) == value:
                    others = [other for other, stated in frame.items() if stated != value]
                    versions[field] += [
                        text[:at] + new + text[at + len(middle) :] for new in others
                    ]
        return {field: found for field, found in versions.items() if found}
