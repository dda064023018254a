"""The vocabulary of a pretrained model, used so that no character is lost."""

import functools
import itertools
import json
from collections.abc import Collection, Sequence

import regex

from d2tjax.data.tokenisers import GLUE, OPEN, SYMBOL, symbol, tidy

SPACE = "▁"
"""How SentencePiece spells one."""
_WORDS = regex.compile(f"(?:{SYMBOL}|[^ ])+")
_MOST_STAND_INS = 256


class Pieces:
    """A character that the vocabulary lacks is a token of its own, where T5 would read `<unk>`.

    The model's normaliser is passed over: it would turn `½` or `²` into other characters.
    """

    def __init__(self, description: str) -> None:
        """Of a `tokenizer.json`."""
        from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

        self._saved = json.loads(description)
        pieces = self._saved["model"]["vocab"]
        special = {each["content"] for each in self._saved["added_tokens"] if each["special"]}
        self.vocabulary = [symbol(f"special {p}") if p in special else p for p, _ in pieces]
        """By the model's ids. Its special tokens are symbols, which no text can spell."""
        model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
        model.normalizer_spec.add_dummy_prefix = False
        model.normalizer_spec.remove_extra_whitespaces = False
        for piece, (_, score) in zip(self.vocabulary, pieces, strict=True):
            model.pieces.add(piece=piece, score=score)
        model.pieces[self._saved["model"]["unk_id"]].type = model.SentencePiece.UNKNOWN
        self._model = SentencePieceProcessor(model_proto=model.SerializeToString())
        self._known = frozenset(self.vocabulary)
        self._word = functools.lru_cache(maxsize=1 << 18)(self._split_word)

    def with_tokens(self, tokens: Sequence[str]) -> str:
        """The description, with these after its own."""
        model = self._saved["model"]
        vocabulary = model["vocab"] + [[token, 0.0] for token in tokens]
        return json.dumps(self._saved | {"model": model | {"type": "Unigram", "vocab": vocabulary}})

    def split(self, text: str) -> list[str]:
        text = tidy(text).replace(SPACE, GLUE)
        words = _WORDS.findall(text) if OPEN in text else filter(None, text.split(" "))
        return list(itertools.chain.from_iterable(map(self._word, words)))

    def join(self, tokens: Sequence[str]) -> str:
        return tidy("".join(tokens).replace(SPACE, " ")).replace(GLUE, SPACE)

    def _split_word(self, word: str) -> list[str]:
        tokens: list[str] = []
        for part in filter(None, regex.split(f"({SYMBOL})", SPACE + word)):
            if part[0] == OPEN:
                tokens.append(part)
                continue
            for piece in self._model.encode(part, out_type=str):
                tokens += [piece] if piece in self._known else piece
        return tokens


def choose_stand_ins(tokens: Sequence[str], used: Collection[str]) -> tuple[int, ...]:
    """Pieces that can take the place of a character in a word, and that the data never needs.

    Single letters come first, as a model copies those best, and the rarest of them first.
    """
    spare = (
        (len(token) > 1, token.isascii(), -number)
        for number, token in enumerate(tokens)
        if token.isalpha() and token.islower() and token not in used
        if len(token) > 1 or not token.isascii()
    )
    return tuple(-number for *_, number in sorted(spare)[:_MOST_STAND_INS])
