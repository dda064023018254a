"""Files of outputs: one text on each line, or the E2E challenge's TSV."""

import csv
import re
from collections.abc import Sequence

from d2tjax.data.example import Example, Source
from d2tjax.data.layouts.acts import parse_mr
from d2tjax.errors import D2TError
from d2tjax.storage import PathLike, describe, read_text


def escape(text: str) -> str:
    r"""A text on one line. A line break becomes `\n`; only backslashes before an n are doubled."""
    return re.sub(r"(\\*)([\nn])", lambda m: 2 * m[1] + ("n" if m[2] == "n" else r"\n"), text)


def unescape(line: str) -> str:
    return re.sub(r"(\\+)n", lambda m: "\\" * (len(m[1]) // 2) + "n\n"[len(m[1]) % 2], line)


def read_outputs(path: PathLike, examples: Sequence[Example], paired: bool = True) -> list[str]:
    """The output for each of `examples`, or if they need not be `paired`, any number of lines."""
    name, text = describe(path), read_text(path)
    lines = [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")] if text else []
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if any(_cells(line)[1:] and parse_mr(_cells(line)[0]) for _, line in filled[:2]):
        return _by_record(filled, examples, name)

    if not paired:
        return [unescape(line) for line in lines]
    rows = sum(len(example.rows) for example in examples)
    # Empty lines at the end are outputs only if the count needs them.
    needed = len(examples) if not filled or filled[-1][0] <= len(examples) else rows
    while len(lines) > needed and not lines[-1].strip():
        lines.pop()
    texts = [unescape(line) for line in lines]
    if len(texts) == len(examples):
        return texts
    if len(texts) != rows:
        raise D2TError(
            f"{name} has {len(texts)} lines, but the references have {len(examples)} distinct "
            f"inputs in {rows} rows"
        )
    for first, *others in (example.rows for example in examples):
        for row in others:
            if texts[row] != texts[first]:
                raise D2TError(
                    f"{name}: lines {first + 1} and {row + 1} differ but belong to the same input"
                )
    return [texts[example.rows[0]] for example in examples]


def _cells(line: str) -> list[str]:
    """Some published files wrap every cell in single quotes, which are not part of the text."""
    cells = [cell.strip() for cell in next(csv.reader([line.replace("\r", " ")], delimiter="\t"))]
    is_wrapped = all(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in cells)
    return [cell[1:-1] for cell in cells] if is_wrapped else cells


def _by_record(lines: list[tuple[int, str]], examples: Sequence[Example], name: str) -> list[str]:
    wanted = {example.source.key for example in examples}
    outputs: dict[object, str] = {}
    for index, (number, line) in enumerate(lines):
        cells = _cells(line)
        records = parse_mr(cells[0])
        if records is None and index == 0:
            continue
        if records is None or len(cells) != 2:
            raise D2TError(f"{name}, line {number}: expected a record, a tab and its output")
        key = Source(records).key
        if key not in wanted:
            raise D2TError(f"{name}, line {number}: the references have no input {cells[0]}")
        if outputs.setdefault(key, cells[1]) != cells[1]:
            raise D2TError(f"{name}, line {number}: a second, different output for {cells[0]}")
    for example in examples:
        if example.source.key not in outputs:
            raise D2TError(
                f"{name} has outputs for {len(outputs)} of {len(examples)} inputs; "
                f"the first without one is {example.place}"
            )
    return [outputs[example.source.key] for example in examples]
