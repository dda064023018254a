"""Rows of results as columns, for a table or a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those that hold plain values, in order of first appearance."""
    plain = (name for row in rows for name, value in row.items() if not isinstance(value, Mapping))
    return list(dict.fromkeys(plain))


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "null" if value is None else str(value)


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    content, columns = io.StringIO(), columns_of(rows)
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a text either.
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(as_text, columns))
    writer.writerows([as_text(row.get(name, "")) for name in columns] for row in rows)
    return content.getvalue()


def as_text(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
