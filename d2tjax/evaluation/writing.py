"""Generated texts as a file, which appears only when it is whole."""

import contextlib
import csv
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO, Any

from d2tjax.data.tables import Row
from d2tjax.errors import D2TError
from d2tjax.evaluation.outputs import escape
from d2tjax.evaluation.sheets import as_text
from d2tjax.storage import PathLike, copy_tree, is_bucket, locate, replacing

Write = Callable[[Row, dict[str, Any]], None]
"""Takes an input row, and the JSON of its result."""
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")


@contextlib.contextmanager
def writing(path: PathLike, column: str, as_json: bool) -> Iterator[Write]:
    """CSV, TSV and JSON Lines hold the input's columns too. Others are as standard output."""
    target = locate(path)
    suffix = PurePath(target.name).suffix.lower()
    if suffix in (".xlsx", ".parquet") or (as_json and suffix in _SEPARATORS):
        raise D2TError(f"cannot write {target.name}; use .csv or .tsv, or .jsonl with --json")
    with contextlib.ExitStack() as stack:
        local = (
            locate(stack.enter_context(tempfile.TemporaryDirectory())) / "out"
            if is_bucket(target)
            else target
        )
        # With the mark, Excel reads the file as UTF-8.
        encoding = "utf-8-sig" if suffix in _SEPARATORS else "utf-8"
        with replacing(local) as raw:
            file = io.TextIOWrapper(raw, encoding, newline="")
            if suffix in _SEPARATORS:
                yield _table(file, _SEPARATORS[suffix], column)
            else:
                yield (
                    _joined(file, column, as_json)
                    if suffix in _JSON_LINES
                    else lines(file, as_json)
                )
            file.detach()
        if local != target:
            copy_tree(local, target)


def lines(file: IO[str], as_json: bool) -> Write:
    def write(row: Row, result: dict[str, Any]) -> None:
        print(
            json.dumps(result, ensure_ascii=False) if as_json else escape(result["text"]), file=file
        )

    return write


def _unused(name: str, row: Row) -> str:
    """A column of the input is never overwritten."""
    taken = {str(column).casefold() for column in row.cells}
    while name.casefold() in taken:
        name = f"generated_{name}"
    return name


def _joined(file: IO[str], column: str, as_json: bool) -> Write:
    def write(row: Row, result: dict[str, Any]) -> None:
        added = result if as_json else {"text": result["text"]}
        named = {_unused(column if key == "text" else key, row): added[key] for key in added}
        print(json.dumps({**row.cells, **named}, ensure_ascii=False, default=str), file=file)

    return write


def _table(file: IO[str], separator: str, column: str) -> Write:
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a text either.
    writer, header = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL), list[str]()

    def cell(value: Any) -> str:
        is_nested = isinstance(value, dict | list)
        return as_text(
            json.dumps(value, ensure_ascii=False, default=str)
            if is_nested
            else ""
            if value is None
            else str(value)
        )

    def write(row: Row, result: dict[str, Any]) -> None:
        if not header:
            header.extend(row.cells)
            writer.writerow(map(cell, [*header, _unused(column, row)]))
        if new := [name for name in row.cells if name not in header]:
            raise D2TError(
                f"{row.place}: the first row has no {new[0]!r}; write a .jsonl file instead"
            )
        writer.writerow(map(cell, [*map(row.cells.get, header), result["text"]]))

    return write
