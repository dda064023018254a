"""What generation returns for a row."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    at_limit: bool
    """Whether `decode.max_length` ended the text, and not the model."""
    length: int
    """In tokens."""


class Span(NamedTuple):
    action: Literal["keep", "delete", "insert"]
    text: str


@dataclass(frozen=True)
class Edited(Candidate):
    rounds: int
    """Those that changed the text."""
    trace: list[list[Span]] | None = None
    """If asked for: what each of those rounds did, from left to right."""
