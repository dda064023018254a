"""Rounds of edits on standard error, marked as a word diff is, and in colour on a terminal."""

from rich.console import Console
from rich.text import Text

from d2tjax.runtime.candidates import Candidate, Edited

_LOOKS = {"keep": ("{}", ""), "delete": ("[-{}-]", "red"), "insert": ("{{+{}+}}", "green")}


def show_trace(label: str, candidate: Candidate) -> None:
    assert isinstance(candidate, Edited) and candidate.trace is not None
    console = Console(stderr=True, soft_wrap=True)
    if not candidate.trace:
        console.print(Text(f"{printable(label)}: no edits", "dim"))
    for number, spans in enumerate(candidate.trace, 1):
        parts = [Text(f"{printable(label)}, round {number}:", "dim")]
        for action, text in spans:
            form, colour = _LOOKS[action]
            parts.append(Text(form.format(printable(text)), colour))
        console.print(Text(" ").join(parts))


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
