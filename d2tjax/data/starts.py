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
    """`text` with a space wherever a model's subword has run into a required phrase."""
    for phrase in phrases:
        if not _spans(phrase, text):
            taken = [span for other in phrases for span in _spans(other, text)]
            places = [at for at in range(len(text)) if text.startswith(phrase, at)]
            start = min(places, key=lambda at: any(first <= at < last for first, last in taken))
            for cut in (start + len(phrase), start):
                if is_inside_word(text, cut):
                    text = f"{text[:cut]} {text[cut:]}"
    return text


def _spans(phrase: str, text: str) -> list[tuple[int, int]]:
    return mentions(phrase, text, any_case=False)
