"""Corpus files line by line, or object by object, each with its place for messages."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from etils import epath

from d2tjax.data.cells import checked
from d2tjax.data.tables import Row, json_rows
from d2tjax.errors import D2TError
from d2tjax.storage import read_lines


def lines_of(path: epath.Path) -> Iterator[tuple[str, str]]:
    """Each line without its ending, and its place. Empty lines at the end are none."""
    empty = []
    for number, line in enumerate(read_lines(path), 1):
        place = f"{path}, line {number}"
        if not line.strip():
            empty.append(("", place))
            continue
        yield from empty
        empty.clear()
        yield checked(line.rstrip("\r\n"), "the line", place), place


def side_by_side(paths: Sequence[epath.Path]) -> Iterator[tuple[tuple[str, str], ...]]:
    """The lines of files that must have as many, none of them empty."""
    for number, lines in enumerate(itertools.zip_longest(*map(lines_of, paths)), 1):
        if None in lines:
            place = next(filter(None, lines))[1]
            raise D2TError(f"{place}: {paths[lines.index(None)]} has only {number - 1} lines")
        for line, place in lines:
            if not line:
                raise D2TError(f"{place}: the line is empty")
        yield lines


def objects_of(path: epath.Path) -> Iterator[Row]:
    return json_rows(read_lines(path), str(path))


@contextlib.contextmanager
def expecting(layout: str, place: str) -> Iterator[None]:
    """Turns the faults of taking a malformed object apart into a message."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise D2TError(f"{place}: not {layout} ({reason})") from error
