"""The error that users are meant to see."""

import difflib
from collections.abc import Iterable, Sequence


class D2TError(Exception):
    """A fault in the user's input, settings or run, told in one line that names its place."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest choice, or all of them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {listed(choices, 100)}"


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
