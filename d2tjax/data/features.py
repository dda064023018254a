"""Examples to token ids and ids to text, by what was learned from the training split."""

import base64
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from d2tjax.config.schema import Data, Decode
from d2tjax.data import tokenisers
from d2tjax.data.batch import END, MAX_POSITION, UNKNOWN
from d2tjax.data.delexicalise import delexicalise, is_placeholder, name_like_fields, relexicalise
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.starts import starting_canvas
from d2tjax.data.tokenisers import OPEN, Tokeniser, symbol
from d2tjax.errors import D2TError, suggest
from d2tjax.messages import log

_SPECIAL_TOKENS = tuple(map(symbol, ("pad", "unknown", "begin", "end")))
UNKNOWN_TEXT = "<unk>"
# Products and the search's top-k run fastest on whole blocks of this many words.
VOCABULARY_MULTIPLE = 64


class Encoded(NamedTuple):
    """An example as ids in the extended vocabulary."""

    source: Source
    place: str
    tokens: list[str]
    """The source's, and then the words that only `start` has."""
    ids: list[int]
    fields: list[int]
    positions: list[int]
    targets: list[list[int]]
    start: Sequence[int] = ()
    """The draft and the required phrases, from which editing starts."""
    locks: Sequence[int] = ()


class _Cell(NamedTuple):
    tokens: list[str]
    fields: list[int]
    positions: list[int]


@dataclass(frozen=True)
class Features:
    """The fields, placeholders, tokeniser and vocabulary of a run."""

    fields: tuple[str, ...]
    delexicalised: tuple[str, ...]
    tokeniser_kind: str
    subword_model: str = ""
    """In base 64."""
    tokens: tuple[str, ...] = _SPECIAL_TOKENS
    longest_target: int = 0

    @classmethod
    def learn(cls, examples: Sequence[Example], config: Data, base: Self | None = None) -> Self:
        """With a `base`, its fields and tokens keep their ids and new ones follow them."""
        base = base or cls((), (), config.tokeniser)
        if base.tokeniser_kind != config.tokeniser:
            raise D2TError(f"init needs data.tokeniser={base.tokeniser_kind}, as in that run")
        spellings = {field.casefold(): field for field in base.fields}
        for example in examples:
            for field, _ in example.source.records:
                spellings.setdefault(field.casefold(), field)
        features = dataclasses.replace(base, fields=tuple(spellings.values()), delexicalised=())
        examples = [features.normalise(example) for example in examples]

        names = config.delexicalise
        if names == "auto":
            names = (*base.delexicalised, *name_like_fields(examples))
        for name in names:
            if name.casefold() not in spellings:
                hint = suggest(name, features.fields)
                raise D2TError(f"data.delexicalise: the data has no field {name!r}; {hint}")
        chosen = tuple(dict.fromkeys(spellings[name.casefold()] for name in names))
        features = dataclasses.replace(features, delexicalised=chosen)
        examples = [delexicalise(example, chosen) for example in examples]

        if config.tokeniser == "subword" and not features.subword_model:
            texts = itertools.chain.from_iterable(map(_texts, examples))
            model = tokenisers.learn_subwords(texts, config.vocabulary_size)
            features = dataclasses.replace(features, subword_model=base64.b64encode(model).decode())
        return features._with_vocabulary(examples, config)

    def _with_vocabulary(self, examples: Sequence[Example], config: Data) -> Self:
        counts: Counter[str] = Counter()
        longest = self.longest_target
        for example in examples:
            texts = [self.tokeniser.split(text) for text in example.references]
            start, _ = starting_canvas(example.source, self.tokeniser)
            longest = max(longest, len(start), *map(len, texts))
            values = [self.tokeniser.split(value) for _, value in example.source.records]
            # Counted once per example, a rare name stays unknown and teaches the model to copy.
            counts.update(dict.fromkeys(itertools.chain(*values, *texts), 1).keys())
        symbols = [*map(_marker, self.fields), *filter(is_placeholder, counts)]
        min_count = min(config.min_count, len(examples))
        words = [
            word for word, count in counts.most_common() if count >= min_count and word[0] != OPEN
        ]
        tokens = dict.fromkeys((*self.tokens, *symbols, *words[: config.vocabulary_size]))
        return dataclasses.replace(self, tokens=tuple(tokens), longest_target=longest)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()
        }
        return cls(**values)

    @property
    def vocabulary_size(self) -> int:
        """V: the tokens, and unused ids up to a round number."""
        return len(self.tokens) + -len(self.tokens) % VOCABULARY_MULTIPLE

    @functools.cached_property
    def tokeniser(self) -> Tokeniser:
        if self.subword_model:
            return tokenisers.Subwords(base64.b64decode(self.subword_model))
        return tokenisers.Characters() if self.tokeniser_kind == "character" else tokenisers.Words()

    @functools.cached_property
    def _token_ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @functools.cached_property
    def _field_ids(self) -> dict[str, int]:
        return {field.casefold(): index for index, field in enumerate(self.fields)}

    def warn_of_unseen_fields(self, examples: Iterable[Example]) -> None:
        places: dict[str, str] = {}
        for example in examples:
            for field, _ in example.source.records:
                if field.casefold() not in self._field_ids:
                    places.setdefault(field, example.place)
        for field, place in places.items():
            log.warning(
                f"{place}: the field {field!r} was not in training and is left out; "
                f"the fields are {', '.join(self.fields)}"
            )

    def normalise(self, example: Example) -> Example:
        """`example` delexicalised, with the known fields only, in training's order and spelling."""
        numbers = self._field_ids
        known = sorted(
            (numbers[folded], value)
            for field, value in example.source.records
            if (folded := field.casefold()) in numbers
        )
        if not known:
            raise D2TError(
                f"{example.place}: no value in any of the fields {', '.join(self.fields)}"
            )
        records = tuple(Record(self.fields[number], value) for number, value in known)
        source = example.source._replace(records=records)
        return delexicalise(
            Example(source, example.references, place=example.place), self.delexicalised
        )

    def encode(self, example: Example, limits: Data) -> Encoded:
        """The ids of a raw example. One that is too long is refused, never cut."""
        example = self.normalise(example)
        tokens: list[str] = []
        fields: list[int] = []
        positions: list[int] = []
        for cell in map(self._cell, example.source.records):
            tokens += cell.tokens
            fields += cell.fields
            positions += cell.positions
        _check_length(example, "input", len(tokens), "source", limits.max_source_tokens)

        known, size = self._token_ids, self.vocabulary_size
        extra: dict[str, int] = {}
        ids = [
            known.get(token) or extra.setdefault(token, size + position)
            for position, token in enumerate(tokens)
        ]
        start, locks = starting_canvas(example.source, self.tokeniser)
        _check_length(example, "draft", len(start), "target", limits.max_target_tokens)
        for word in start:
            if word not in known and word not in extra:
                extra[word] = size + len(tokens)
                tokens.append(word)
        start_ids = [known.get(word) or extra[word] for word in start]
        targets = []
        for text in example.references:
            words = self.tokeniser.split(text)
            _check_length(example, "text", len(words), "target", limits.max_target_tokens)
            targets.append([known.get(word) or extra.get(word, UNKNOWN) for word in words] + [END])
        return Encoded(
            example.source, example.place, tokens, ids, fields, positions, targets, start_ids, locks
        )

    @functools.cached_property
    def _cell(self) -> Callable[[Record], _Cell]:
        """Cached, because most columns repeat a few values."""

        @functools.lru_cache(maxsize=1 << 12)
        def cell(record: Record) -> _Cell:
            tokens = [_marker(record.field), *self.tokeniser.split(record.value)]
            fields = [self._field_ids[record.field.casefold()]] * len(tokens)
            return _Cell(tokens, fields, [min(at, MAX_POSITION) for at in range(len(tokens))])

        return cell

    def unknown_rate(self, examples: Iterable[Encoded], copying: bool) -> float:
        """The share of the texts' tokens that a model can neither generate nor copy."""
        targets = itertools.chain.from_iterable(example.targets for example in examples)
        ids = np.fromiter(itertools.chain.from_iterable(targets), np.int32)
        return float(np.mean((ids == UNKNOWN) | ((ids >= self.vocabulary_size) & (not copying))))

    def length_limit(self, config: Decode) -> int:
        """The most tokens of a generated text."""
        return config.max_length or max(config.min_length, self.longest_target) * 5 // 4 + 4

    def allowed(
        self, examples: Sequence[Encoded], rows: int, unknown: bool = True
    ) -> Bool[np.ndarray, "B V"]:
        """The words that each row may say: no markers, and only placeholders that it can fill."""
        allowed = np.tile(self._always_allowed, (rows, 1))
        allowed[:, UNKNOWN] = unknown
        for mask, row in zip(allowed, examples, strict=False):
            for placeholder, _ in row.source.placeholders:
                mask[self._token_ids.get(placeholder, END)] = True
        return allowed

    @functools.cached_property
    def _always_allowed(self) -> Bool[np.ndarray, " V"]:
        allowed = np.zeros(self.vocabulary_size, bool)
        allowed[: len(self.tokens)] = [token[0] != OPEN for token in self.tokens]
        allowed[END] = True
        return allowed

    def decode(self, ids: Iterable[int], row: Encoded) -> str:
        """The text that extended `ids` spell for this row, with its values restored."""
        size = self.vocabulary_size
        tokens = [
            UNKNOWN_TEXT if i == UNKNOWN else self.tokens[i] if i < size else row.tokens[i - size]
            for i in ids
        ]
        return relexicalise(self.tokeniser.join(tokens), row.source)


def _marker(field: str) -> str:
    return symbol(f"field {field}")


def _texts(example: Example) -> list[str]:
    return [*(value for _, value in example.source.records), *example.references]


def _check_length(example: Example, what: str, length: int, side: str, limit: int) -> None:
    if length > limit:
        raise D2TError(
            f"{example.place}: the {what} has {length} tokens, "
            f"more than data.max_{side}_tokens={limit}"
        )
