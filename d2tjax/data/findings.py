"""What a text leaves out of its record, and what it says without the record's support."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import regex

from d2tjax.data.delexicalise import mentions
from d2tjax.data.example import Record, Source
from d2tjax.data.uses import (
    ANY_FORM,
    WORDS,
    Use,
    Wording,
    form_of,
    given_in_part,
    has_digit,
    words_of,
)

_OPENS_SENTENCE = regex.compile(r"(?<=(?:^|[.!?:\n])\W*)")
# The checker's probabilities: that a field is stated, and for one that it reads less well.
_STATED, _SURE = 0.5, 0.9
# Two values may mean the same, so the record's own need only be this likely beside the best.
_CLOSE_ENOUGH, _NEARLY_ALL = 0.25, 0.75

Readings = Mapping[str, Mapping[str, float]]
"""For fields of few values, the chance that the text states each."""


class Findings(NamedTuple):
    missing: list[str]
    """Required fields, and optional ones that are given only in part."""
    unsupported: list[str]
    """Numbers and names as the text spells them, and `field=value` for what is paraphrased."""


class Inspector:
    def __init__(self, uses: Iterable[Use], wording: Wording) -> None:
        self._uses = {use.field: use for use in uses}
        self._bound, self._free = frozenset(wording.bound), frozenset(wording.free)
        self._quoted_choices = [
            use for use in self._uses.values() if use.is_verbatim and use.choices
        ]
        self._whole = {use.field: use.whole for use in self._uses.values() if use.whole}
        self._words_of = functools.lru_cache(maxsize=64)(words_of)

    def must_quote(self, record: Record) -> bool:
        use = self._uses.get(record.field)
        is_required = use is not None and use.is_verbatim and use.need == "required"
        return is_required and not self.is_reworded(record)

    def cut_short(self, source: Source, text: str) -> list[Record]:
        """The optional values that `text` has only a part of, where texts give them whole."""
        exact = (
            record
            for record in source.records
            if (forms := self._whole.get(record.field))
            and (ANY_FORM in forms or form_of(record.value) in forms)
        )
        return given_in_part(exact, source, text, self._free) if self._whole else []

    def is_reworded(self, record: Record) -> bool:
        use = self._uses.get(record.field)
        return use is not None and bool(use.reworded) and form_of(record.value) in use.reworded

    def is_bound(self, word: str) -> bool:
        """Whether a text may have this word only if its record does."""
        folded = word.casefold()
        return folded in self._bound or (has_digit(word) and folded not in self._free)

    def __call__(self, source: Source, text: str, readings: Readings) -> Findings:
        """`source` is normalised, with its own values and not placeholders."""
        missing = [
            record.field
            for record in source.records
            if self.must_quote(record) and not mentions(record.value, text)
        ]
        missing += [record.field for record in self.cut_short(source, text)]
        unsupported = self._names_and_numbers(source, text)
        values: dict[str, list[str]] = {}
        for field, value, *_ in source.records:
            values.setdefault(field, []).append(value)
        given = " | ".join(record.value for record in source.records)
        for use in self._quoted_choices:
            rivals = (
                each for each in use.choices if mentions(each, text) and not mentions(each, given)
            )
            unsupported += rivals
        for field, chances in readings.items():
            lacks, surplus = self._paraphrase(
                self._uses[field], values.get(field, []), chances, text
            )
            missing += [field] * lacks
            if surplus and surplus not in unsupported:
                unsupported.append(f"{field}={surplus}")
        return Findings(list(dict.fromkeys(missing)), list(dict.fromkeys(unsupported)))

    def _names_and_numbers(self, source: Source, text: str) -> list[str]:
        """Words that stand together are one name."""
        given = self._words_of(source)
        spans: list[tuple[int, int]] = []
        for word in WORDS.finditer(text):
            spelt, start = word[0], word.start()
            folded = spelt.casefold()
            if folded in given or folded in self._free:
                continue
            if self.is_bound(spelt) or (
                spelt[0].isupper() and not _OPENS_SENTENCE.match(text, start)
            ):
                if spans and text[spans[-1][1] : start] == " ":
                    start = spans.pop()[0]
                spans.append((start, word.end()))
        return [text[start:end] for start, end in spans]

    def _paraphrase(
        self, use: Use, values: Sequence[str], chances: Mapping[str, float], text: str
    ) -> tuple[bool, str | None]:
        """Whether the text lacks the field's value, and another value that it states."""
        if use.need == "unused":
            return False, None
        best = max(chances, key=chances.__getitem__)
        is_stated = chances[best] > _SURE or (
            use.need == "required" and sum(chances.values()) > _STATED
        )
        # A wording that suits nearly every value tells only that such records tend to have one.
        suited = sum(chance >= _CLOSE_ENOUGH * chances[best] for chance in chances.values())
        is_stated &= suited < max(2, _NEARLY_ALL * len(chances))
        if not values:
            return False, best if is_stated else None
        if use.is_verbatim:
            return False, None
        is_right = all(
            chances[value] >= _CLOSE_ENOUGH * chances[best] and is_stated
            if value in chances
            else bool(mentions(value, text))
            for value in values
        )
        return use.need == "required" and not is_right, best if is_stated and not is_right else None
