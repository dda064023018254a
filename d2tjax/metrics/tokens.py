"""The tokenisers that scores are defined with."""

import functools
import itertools
import re
import string
from collections.abc import Callable
from typing import NamedTuple

import regex
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

from d2tjax.metrics.ngrams import Tokens


class Tokeniser(NamedTuple):
    name: str
    """As signatures give it."""
    split: Callable[[str], Tokens]


def _by_chunk(split: Callable[[str], list[str]]) -> Callable[[str], Tokens]:
    """For rules that never look across a space: each distinct chunk is cut once.

    The garbage collector passes over tuples of words, and would walk lists again and again.
    """
    cached = functools.lru_cache(maxsize=1 << 18)(split)
    return lambda text: tuple(itertools.chain.from_iterable(map(cached, text.split())))


def _mteval(lower: Callable[[str], str]) -> Callable[[str], Tokens]:
    rules = Tokenizer13a()
    split = _by_chunk(lambda chunk: rules(lower(chunk)).split())
    return lambda text: split(text.rstrip().replace("-\n", ""))


_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))(?![\p{L}\d])"
_PART = r"(?:[dlo]'(?=[\p{L}\d]{2}))?(?:(?!n't)[\p{L}\p{M}\d])+"
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|ave|blvd|rd|jr|sr|inc|ltd|co|corp|etc|vs|approx|est|mt"
_TREEBANK_TOKEN = regex.compile(
    "|".join(
        [
            _CLITIC,
            r"can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)",
            rf"(?:{_ABBREVIATIONS}|\p{{L}}(?:\.\p{{L}})*)\.(?!\p{{L}})",
            rf"[-+]?\d*(?:[.:,]\d+)+(?:-{_PART})*|[-+]\d+",
            r"\p{L}[\p{L}\d]*(?:[.!?]\p{L}[\p{L}\d]*)+(?:-[\p{L}\d]+)*",
            rf"{_PART}(?:[-_/]{_PART})*",
            r"\.{3,}|-{2,}|[?!]+|\*+|\S",
        ]
    )
)
_TREEBANK_SPELLINGS = str.maketrans(
    {"’": "'", "‘": "`", "“": '"', "”": '"', "–": "--", "—": "--", "…": "...", "£": "#", "€": "$"}
)
_BRACKETS = dict(zip("()[]{}", ["-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"], strict=True))
TREEBANK_PUNCTUATION = {"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", '"'}


def _treebank(chunk: str) -> list[str]:
    found = _TREEBANK_TOKEN.findall(chunk.lower().translate(_TREEBANK_SPELLINGS))
    return [_BRACKETS.get(token, token) for token in found if token not in TREEBANK_PUNCTUATION]


_ROUGE_TOKEN = regex.compile(r"\p{Han}|[\p{L}\p{M}\p{N}--\p{Han}]+", regex.V1)
_SHORTEST_STEMMED = 4


@functools.cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer().stem


def _stems(chunk: str) -> list[str]:
    words = _ROUGE_TOKEN.findall(chunk.lower())
    return [_stemmer()(word) if len(word) >= _SHORTEST_STEMMED else word for word in words]


_CHINESE = re.compile("[\u4e00-\u9fff]")
_chinese_rules = TokenizerZh()


def is_mostly_chinese(texts: list[str]) -> bool:
    return 2 * sum(bool(_CHINESE.search(text)) for text in texts) > len(texts)


MTEVAL = Tokeniser("case:lc|tok:13a", _mteval(str.lower))
MTEVAL_ASCII = Tokeniser(
    "case:lc-ascii|tok:13a", _mteval(lambda text: text.translate(_ASCII_LOWER))
)
"""The Perl script lowers only A to Z."""
CHINESE = Tokeniser("case:lc|tok:zh", lambda text: _chinese_rules(text.lower()).split())
SPACES = Tokeniser("case:lc|tok:none", lambda text: text.lower().split())
TREEBANK = Tokeniser("case:lc|tok:ptb-like", _by_chunk(_treebank))
"""Stanford's tokeniser 3.4.1 as far as plain prose needs it, without punctuation."""
STEMS = Tokeniser("case:lc|tok:words,han-characters|stem:porter", _by_chunk(_stems))
CHARACTERS = Tokeniser("case:mixed|tok:characters|space:no", lambda text: "".join(text.split()))
