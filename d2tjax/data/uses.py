"""How the training texts use each field, and which of their words come only from the record."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import regex

from d2tjax.config.schema import Data
from d2tjax.data.delexicalise import mentions
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.lazy import spread
from d2tjax.data.tokenisers import LETTER, UNSPACED
from d2tjax.errors import D2TError, suggest

WORDS = regex.compile(rf"{LETTER}+(?:(?<=\d)[.,:]\d{LETTER}*)*", regex.V1)
_LETTERS, _DIGITS = regex.compile(r"[\p{L}\p{M}]+"), regex.compile(r"\p{N}+")
_UNSPACED_PAIRS = regex.compile(f"{UNSPACED}{{2}}")
ANY_FORM = "any"
_TEXTS_EACH = 4
# Fewer texts than this say nothing of a field or a value.
_LEAST_TEXTS = 10
# References are noisy, so a field is required if this share of them quotes it.
_MOSTLY, _EACH_VALUE_MOSTLY, _SOMETIMES = 0.7, 0.5, 0.05
# A field is a choice if it has at most this many values, which recur.
_MOST_CHOICES, _TEXTS_PER_CHOICE = 12, 10
# The share of a word's uses in which the record has it too, above which it belongs to records.
_BOUND_NUMBER, _BOUND_WORD = 0.5, 0.9
# The share of a choice's uncertainty that the checker removes by reading the text.
_REQUIRED_GAIN, _UNUSED_GAIN, _TEXTS_TO_DISMISS = 0.45, 0.1, 16

Need = Literal["required", "optional", "unused"]


class Use(NamedTuple):
    field: str
    is_verbatim: bool
    need: Need | None
    """None for a paraphrased field, until the checker has read how often it is stated."""
    choices: Sequence[str] = ()
    """The values of a field that has few."""
    reworded: Sequence[str] = ()
    """The forms of value that texts tend to spell their own way, such as dates."""
    whole: Sequence[str] = ()
    """Of an optional field, the forms of value that texts give whole or not at all."""

    def __str__(self) -> str:
        way = "word for word" if self.is_verbatim else "paraphrased"
        return "unused" if self.need == "unused" else f"{self.need}, {way}"


def form_of(value: str) -> str:
    """The kinds of character in it: `0-` for `2020-03-01`."""
    return "".join(sorted(set(_DIGITS.sub("0", _LETTERS.sub("a", value))) - {" "}))


def _pairs(examples: Sequence[Example]) -> Iterable[tuple[Source, str]]:
    for example in examples:
        yield from ((example.source, text) for text in spread(example.references, _TEXTS_EACH))


def words_of(source: Source) -> set[str]:
    """In folded case: those of its values and of its fields' names, and those that it is given."""
    cells = (part for record in source.records + source.context for part in record[:2])
    text = " ".join(itertools.chain(cells, source.required, (v for _, v in source.placeholders)))
    return set(WORDS.findall(text.casefold()))


def learn_uses(examples: Sequence[Example], config: Data) -> tuple[Use, ...]:
    """From examples that are normalised, but not delexicalised."""
    texts: dict[str, Counter[str]] = defaultdict(Counter)
    quoted: dict[str, Counter[str]] = defaultdict(Counter)
    broken: dict[str, Counter[str]] = defaultdict(Counter)
    for source, text in _pairs(examples):
        for field, value, *_ in source.records:
            texts[field][value] += 1
            quoted[field][value] += bool(mentions(value, text))
        for field, value, *_ in given_in_part(source.records, source, text):
            broken[field][value] += 1
    stated = _stated_by_user(config, list(texts))
    uses = (_use(field, texts[field], quoted[field], stated.get(field, set())) for field in texts)
    return tuple(
        use._replace(whole=_whole(quoted[use.field], broken[use.field]))
        if use.is_verbatim and use.need == "optional" and quoted[use.field].total() >= _LEAST_TEXTS
        else use
        for use in uses
    )


@functools.lru_cache(maxsize=1 << 14)
def _telling_parts(value: str) -> list[str]:
    """Those of a name, a number or a code. In scripts without spaces, pairs of characters."""
    words = [word for word in WORDS.findall(value) if not (word.isalpha() and word.islower())]
    return words + _UNSPACED_PAIRS.findall(value, overlapped=True)


def given_in_part(
    records: Iterable[Record], source: Source, text: str, free: Collection[str] = ()
) -> list[Record]:
    """Those of `records` that `text` has a piece of, outside all the values that it has whole."""
    touched = [
        (record, parts)
        for record in records
        if (parts := [p for p in _telling_parts(record.value) if p in text])
        and not mentions(record.value, text)
    ]
    rest = list(text)
    for record in source.records if touched else ():
        for start, end in mentions(record.value, text):
            rest[start:end] = " " * (end - start)
    text = "".join(rest)
    return [
        record
        for record, parts in touched
        if any(mentions(part, text, False) for part in parts if part.casefold() not in free)
    ]


def _whole(quoted: Counter[str], broken: Counter[str]) -> tuple[str, ...]:
    reworded = _reworded(quoted + broken, quoted)
    forms = dict.fromkeys(map(form_of, +quoted))
    # A field that texts always give whole is so for new forms of value too.
    return tuple(form for form in forms if form not in reworded) if reworded else (ANY_FORM,)


def _use(field: str, texts: Counter[str], quoted: Counter[str], stated: set[str]) -> Use:
    share, is_known = quoted.total() / texts.total(), texts.total() >= _LEAST_TEXTS
    is_choice = len(texts) <= min(_MOST_CHOICES, texts.total() // _TEXTS_PER_CHOICE)
    common = (value for value in texts if texts[value] >= _LEAST_TEXTS)
    is_required = is_known and share >= _MOSTLY
    # A value such as `none` may go unsaid in a field whose other values are quoted.
    is_required &= all(quoted[value] >= _EACH_VALUE_MOSTLY * texts[value] for value in common) or (
        not is_choice
    )
    is_verbatim = "verbatim" in stated or (
        "paraphrased" not in stated and (is_required or not is_choice)
    )
    need: Need | None = None
    if is_verbatim:
        need = "required" if is_required else "optional"
        need = "unused" if is_known and share < _SOMETIMES else need
    for key, own in (("mandatory", "required"), ("optional", "optional"), ("unused", "unused")):
        need = own if key in stated else need  # type: ignore[assignment]
    choices = tuple(texts) if is_choice or not is_verbatim else ()
    is_chosen = choices or "mandatory" in stated or need != "required"
    return Use(field, is_verbatim, need, choices, () if is_chosen else _reworded(texts, quoted))


def _reworded(texts: Counter[str], quoted: Counter[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    for value, count in texts.items():
        seen[form_of(value)] += count
        kept[form_of(value)] += quoted[value]
    common = (form for form in seen if seen[form] >= _LEAST_TEXTS)
    return tuple(form for form in common if kept[form] < _MOSTLY * seen[form])


def _stated_by_user(config: Data, fields: list[str]) -> dict[str, set[str]]:
    spellings = {field.casefold(): field for field in fields}
    stated: dict[str, set[str]] = defaultdict(set)
    for keys in (("verbatim", "paraphrased"), ("mandatory", "optional", "unused")):
        for key, name in [(own, name) for own in keys for name in getattr(config, own)]:
            if name.casefold() not in spellings:
                raise D2TError(
                    f"data.{key}: the data has no field {name!r}; {suggest(name, fields)}"
                )
            own = stated[spellings[name.casefold()]]
            if clash := own & set(keys) - {key}:
                raise D2TError(f"{name!r} is in both data.{clash.pop()} and data.{key}")
            own.add(key)
    return stated


class Gain(NamedTuple):
    share: float
    """Of a field's uncertainty, that the checker removes by reading a text."""
    texts: int
    """The held-out ones that this rests on."""

    @property
    def is_unclear(self) -> bool:
        """A few texts can show that a field is stated, but not that it is not."""
        return self.share < _REQUIRED_GAIN and self.texts < _TEXTS_TO_DISMISS


def with_needs(
    uses: Iterable[Use], gains: Mapping[str, Gain], otherwise: Need = "unused"
) -> tuple[Use, ...]:
    def need(gain: Gain) -> Need:
        if gain.share >= _REQUIRED_GAIN:
            return "required"
        return "optional" if gain.share >= _UNUSED_GAIN or gain.is_unclear else "unused"

    return tuple(
        use._replace(need=use.need or (need(gains[use.field]) if use.field in gains else otherwise))
        for use in uses
    )


class Wording(NamedTuple):
    """Words in folded case."""

    bound: tuple[str, ...]
    """Those that a text has only if its record does: names, and parts of them."""
    free: tuple[str, ...]
    """Those with a digit or a capital that texts use whatever their record says."""


def learn_wording(examples: Sequence[Example], uses: Iterable[Use]) -> Wording:
    open_fields = {use.field for use in uses if not use.choices}
    texts: Counter[str] = Counter()
    given: Counter[str] = Counter()
    in_values: set[str] = set()
    marked: set[str] = set()
    for source, text in _pairs(examples):
        found = WORDS.findall(text)
        marked.update(word.casefold() for word in found if not (word.isalpha() and word.islower()))
        words = set(map(str.casefold, found))
        texts.update(words)
        given.update(words & words_of(source))
        values = (record.value for record in source.records if record.field in open_fields)
        in_values.update(WORDS.findall(" ".join(values).casefold()))

    def is_bound(word: str) -> bool:
        if has_digit(word):
            return texts[word] < _LEAST_TEXTS or given[word] >= _BOUND_NUMBER * texts[word]
        return word in in_values and given[word] >= _BOUND_WORD * texts[word]

    bound = [word for word in texts if not has_digit(word) and is_bound(word)]
    return Wording(tuple(sorted(bound)), tuple(sorted(w for w in marked if not is_bound(w))))


def has_digit(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))
