"""Where editing starts: a row's draft, and the phrases that its text must keep."""

import itertools
from collections.abc import Sequence

from d2tjax.data.batch import FREE, JOINED, LOCKED
from d2tjax.data.delexicalise import is_inside_word, mentions, with_placeholders
from d2tjax.data.example import Source
from d2tjax.data.tokenisers import Tokeniser


def starting_canvas(source: Source, tokeniser: Tokeniser) -> tuple[list[str], list[int]]:
    """The tokens and their locks. Phrases that the draft lacks follow it, in their given order."""
    if not source.draft and not source.required:
        return [], []
    text = source.draft
    for phrase in source.required:
        others = (other for other in source.required if other != phrase)
        if not any(_spans(phrase, each) for each in (text, *others)):
            text = f"{text} {phrase}".lstrip(" ")
    spans = [_spans(phrase, text)[0] for phrase in source.required]

    # Values become placeholders between these cuts, so that none straddles the end of a phrase.
    cuts = sorted({0, len(text), *(cut for span in spans for cut in span)})
    written, tokens_before = "", {0: 0}
    for start, end in itertools.pairwise(cuts):
        written += with_placeholders(text[start:end], source)
        tokens_before[end] = len(tokeniser.split(written))
    tokens = tokeniser.split(written)
    locks = [FREE] * len(tokens)
    for start, end in spans:
        first, last = tokens_before[start], tokens_before[end] - 1
        locks[first:last] = [JOINED] * (last - first)
        locks[last] = max(locks[last], LOCKED)
    return tokens, locks


def set_apart(text: str, phrases: Sequence[str]) -> str:
    """`text` with a space wherever a model's subword has run into a required phrase.

    No phrase is broken for another's sake: one that stands only inside others follows the text.
    """
    for phrase in phrases:
        if not _spans(phrase, text):
            whole = [phrase, *(other for other in phrases if _spans(other, text))]
            places = (at for at in range(len(text)) if text.startswith(phrase, at))
            parted = (_parted(_parted(text, at + len(phrase)), at) for at in places)
            sound = (each for each in parted if all(_spans(own, each) for own in whole))
            text = next(sound, f"{text} {phrase}")
    return text


def _parted(text: str, cut: int) -> str:
    return f"{text[:cut]} {text[cut:]}" if is_inside_word(text, cut) else text


def _spans(phrase: str, text: str) -> list[tuple[int, int]]:
    return mentions(phrase, text, any_case=False)
