"""Tokenisers that lose nothing but repeated spaces: `join(split(text))` is the text again.

Tokens are joined by spaces unless they carry `GLUE` on that side. Punctuation carries the glue and
words never do, so a word is the same token in a record and anywhere in a text, and can be copied.
"""

import functools
import io
import itertools
from collections.abc import Iterable, Sequence
from typing import Protocol

import regex

from d2tjax.errors import D2TError

# Unicode sets these code points aside for a program's own use, so no real text holds them.
GLUE, OPEN, CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
RESERVED = regex.compile(f"[{GLUE}{OPEN}{CLOSE}\ud800-\udfff]")
SYMBOL = f"{OPEN}[^{CLOSE}]*{CLOSE}"

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]"
LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{UNSPACED}]"
_WORD = rf"{SYMBOL}|{LETTER}+(?:(?<=\d)[.,:]\d{LETTER}*)*"
_PIECES = regex.compile(rf"({_WORD})|({UNSPACED})|(.)", regex.V1 | regex.DOTALL)
_CHUNKS = regex.compile(rf"\n|(?<={UNSPACED}) (?={UNSPACED})|(?:{SYMBOL}|[^ \n])+")
_CHARACTERS = regex.compile(f"{SYMBOL}|.", regex.DOTALL)
_AROUND_SYMBOLS = regex.compile(f"({SYMBOL})")
has_unspaced = regex.compile(UNSPACED).search
_is_unspaced = functools.lru_cache(maxsize=1 << 16)(regex.compile(UNSPACED).fullmatch)


def symbol(name: str) -> str:
    """A token that no tokeniser splits and no user's text can spell."""
    return f"{OPEN}{name}{CLOSE}"


SPECIAL_TOKENS = tuple(map(symbol, ("pad", "unknown", "begin", "end")))


def tidy(text: str) -> str:
    """Text with single spaces, plain line breaks and nothing at its ends."""
    lines = text.strip().splitlines()
    if len(lines) == 1:
        return " ".join(text.split())
    return "\n".join(" ".join(line.split()) for line in lines)


def is_mostly_unspaced(texts: Iterable[str]) -> bool:
    text = "".join(texts)
    return 2 * len(regex.findall(UNSPACED, text)) > len(text)


class Tokeniser(Protocol):
    def split(self, text: str) -> list[str]: ...

    def join(self, tokens: Sequence[str]) -> str: ...


class Characters:
    def split(self, text: str) -> list[str]:
        return _CHARACTERS.findall(tidy(text))

    def join(self, tokens: Sequence[str]) -> str:
        return tidy("".join(tokens))


class ChineseWords(Characters):
    """Jieba's words. A space is a token, so none can stray between them."""

    def split(self, text: str) -> list[str]:
        import rjieba

        parts = enumerate(_AROUND_SYMBOLS.split(tidy(text)))
        return [word for at, part in parts for word in ([part] if at % 2 else rjieba.cut(part))]


class Words:
    """Words, numbers and punctuation marks; Chinese and Japanese by character."""

    def __init__(self) -> None:
        self._cached_chunk = functools.lru_cache(maxsize=1 << 18)(self._split_chunk)

    def split(self, text: str) -> list[str]:
        is_simple = text.isascii() and text.isprintable()
        chunks = text.split() if is_simple else _CHUNKS.findall(tidy(text))
        return list(itertools.chain.from_iterable(map(self._cached_chunk, chunks)))

    def join(self, tokens: Sequence[str]) -> str:
        parts, previous = [], GLUE
        for token in tokens:
            glued = previous[-1] == GLUE or token[0] == GLUE
            if not glued and not (_is_unspaced(previous) and _is_unspaced(token)):
                parts.append(" ")
            parts.append(token)
            previous = token
        return "".join(parts).replace(GLUE, "")

    def _split_word(self, word: str) -> list[str]:
        return [word]

    def _split_chunk(self, chunk: str) -> list[str]:
        """The tokens of a stretch of text that holds no space."""
        if chunk in (" ", "\n"):
            return [GLUE + chunk + GLUE]
        tokens: list[str] = []
        after_mark = after_character = False
        for word, character, mark in _PIECES.findall(chunk):
            if mark:
                tokens.append(GLUE + mark if tokens else mark)
            else:
                if after_mark:
                    tokens[-1] += GLUE
                elif tokens and not (character and after_character):
                    tokens.append(GLUE)
                is_plain_word = word and word[0] != OPEN
                tokens += self._split_word(word) if is_plain_word else [word or character]
            after_mark, after_character = bool(mark), bool(character)
        return tokens


class Spaces(Words):
    """For text that is already tokenised."""

    def _split_chunk(self, chunk: str) -> list[str]:
        is_plain = OPEN not in chunk and chunk not in (" ", "\n")
        return [chunk] if is_plain and not has_unspaced(chunk) else super()._split_chunk(chunk)


class Subwords(Words):
    """`Words`, with rare words cut into pieces by a SentencePiece byte-pair model."""

    def __init__(self, model: bytes) -> None:
        import sentencepiece

        super().__init__()
        self._model = sentencepiece.SentencePieceProcessor(model_proto=model)

    def _split_word(self, word: str) -> list[str]:
        first, *rest = self._model.encode(word, out_type=str)
        if first == "▁":
            first, *rest = rest
        return [first.removeprefix("▁"), *(GLUE + piece for piece in rest)]


def learn_subwords(texts: Iterable[str], size: int) -> bytes:
    """A model for `Subwords` with at most `size` pieces."""
    import sentencepiece

    lines = (
        " ".join(word for word, _, _ in _PIECES.findall(text) if word and word[0] != OPEN)
        for text in texts
    )
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines,
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 20,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise D2TError(
            f"cannot learn {size} subwords from this data; "
            "raise data.vocabulary_size or set data.tokeniser=character"
        ) from error
    return model.getvalue()
