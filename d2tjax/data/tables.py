"""Rows of named cells from CSV, JSON and JSON Lines text. Cells stay text: `007` is not retyped."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from d2tjax.errors import D2TError

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_JSON_START = re.compile(r"\s*(\[\s*)?\{")
_SPACE = re.compile(r"\s*")


class Row(NamedTuple):
    cells: Mapping[str, Any]
    place: str


def read_rows(text: str, name: str, expected: Collection[str]) -> list[Row]:
    """The rows of a file, without the empty ones. `expected` columns help to find a CSV header."""
    if "\0" in text:
        raise D2TError(f"{name} holds a NUL byte, so it is not UTF-8 text; save it as CSV in UTF-8")
    if name.lower().endswith((".jsonl", ".ndjson", ".json")) or _JSON_START.match(text):
        return list(json_rows(io.StringIO(text, newline=None), name))
    return list(_csv_rows(text, name, {column.casefold() for column in expected}))


def json_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    """From one object on each line, or from one list of objects."""
    lines = iter(lines)
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("["):
            yield from _listed_rows("".join(itertools.chain([line], lines)), name, number)
        elif line.strip():
            place = f"{name}, line {number}"
            try:
                cells = _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise D2TError(
                    f"{place}: expected one JSON object on each line, or a list of them ({reason})"
                ) from error
            if not isinstance(cells, dict):
                raise D2TError(f"{place}: expected one JSON object on each line")
            yield Row(cells, place)


def _listed_rows(text: str, name: str, line: int) -> Iterator[Row]:
    """Items are decoded in turn, so that each has its line and only one is held."""

    def after_space(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    at, counted = after_space(text.index("[") + 1), 0
    for number in itertools.count(1):
        line, counted = line + text.count("\n", counted, at), at
        place = f"{name}, line {line}, item {number}"
        if text.startswith("]", at):
            break
        try:
            cells, end = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", at, getattr(error, "pos", at))
            reason = getattr(error, "msg", error)
            raise D2TError(f"{name}, line {line}, item {number}: not JSON ({reason})") from error
        at = after_space(end)
        if not isinstance(cells, dict) or not text.startswith((",", "]"), at):
            raise D2TError(f"{place}: expected a JSON object, and then a comma or the list's end")
        yield Row(cells, place)
        at = after_space(at + text.startswith(",", at))
    if after_space(at + 1) < len(text):
        raise D2TError(f"{name}, line {line}: the file goes on after its list of objects")


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    cells = dict(pairs)
    if len(cells) < len(pairs):
        raise ValueError("a key is repeated")
    return cells


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_unrepeated)


def _find_header(lines: list[str], expected: set[str]) -> tuple[int, str]:
    """The index and separator of the first line that names most of the expected columns."""

    def merit(candidate: tuple[int, str]) -> tuple[int, bool, int, int]:
        index, separator = candidate
        cells = next(csv.reader([lines[index]], delimiter=separator, skipinitialspace=True), [])
        names = {cell.strip().casefold() for cell in cells} - {""}
        return len(names & expected), bool(names), -index, len(cells)

    top = range(min(len(lines), _LINES_ABOVE_HEADER + 1))
    return max(((index, separator) for index in top for separator in _SEPARATORS), key=merit)


def _csv_rows(text: str, name: str, expected: set[str]) -> Iterator[Row]:
    lines = io.StringIO(text, newline="").readlines()
    if not text.strip():
        return
    place = name
    try:
        above, separator = _find_header(lines, expected)
        reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
        header = [cell.strip() for cell in next(reader)]
        columns = [column for column in header if column]
        if repeated := [column for column in columns if columns.count(column) > 1]:
            raise D2TError(f"{name}, line {above + 1}: the column {repeated[0]!r} appears twice")
        while True:
            place = f"{name}, line {above + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                return
            if any(cell.strip() for cell in cells):
                yield Row(_name_cells(header, cells, place), place)
    except csv.Error as error:
        raise D2TError(f"{place}: not valid CSV ({error}); check its quotes") from error


def _name_cells(header: list[str], cells: list[str], place: str) -> dict[str, str]:
    named = max((index + 1 for index, column in enumerate(header) if column), default=0)
    if len(cells) < named or any(cell.strip() for cell in cells[len(header) :]):
        raise D2TError(
            f"{place}: {len(cells)} cells, but the header has {named} ({', '.join(header)})"
        )
    for number, (column, cell) in enumerate(zip(header, cells, strict=False), 1):
        if not column and cell.strip():
            raise D2TError(f"{place}: column {number} has a value but no name in the header")
    return {column: cell for column, cell in zip(header, cells, strict=False) if column}
