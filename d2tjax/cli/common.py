"""The arguments that commands share, and how results are printed."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

RunPath = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Split = Annotated[str | None, typer.Option(help="train, valid or test (the default).")]
Metrics = Annotated[str | None, typer.Option(help="Names with commas between: bleu,nist.")]
DATA_HELP = "A corpus such as e2e, tfds:NAME, or a CSV, xlsx, Parquet or JSON file."


def names_and_settings(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """A word with `=` is a setting, unless it names a file or folder, such as `runs/lr=0.1`."""
    is_name = [("=" not in word or "/" in word.partition("=")[0]) for word in words]
    names = [word for word, named in zip(words, is_name, strict=True) if named]
    return names, [word for word, named in zip(words, is_name, strict=True) if not named]


def print_json(result: Any, indent: int | None = 2) -> None:
    print(json.dumps(result, indent=indent, ensure_ascii=False))


def print_rows(rows: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from d2tjax.evaluation.sheets import columns_of, shown

    columns = columns_of(rows)
    table = Table(*(name.removeprefix("decode.") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(shown(row.get(name, ""))) for name in columns))
    # Wide enough that no figure is ever cut.
    return Console(width=10_000).print(table)
