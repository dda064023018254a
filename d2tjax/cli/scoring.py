"""The commands that measure: evaluate, score, sweep, bench, report and ratings."""

from typing import Annotated

import typer

import d2tjax
from d2tjax.cli.common import (
    DATA_HELP,
    AsJson,
    Metrics,
    RunPath,
    Settings,
    Split,
    names_and_settings,
    print_json,
    print_rows,
)

app = typer.Typer()
ratings = typer.Typer(help="Ratings by people.", no_args_is_help=True)
app.add_typer(ratings, name="ratings")

Convention = Annotated[
    str | None, typer.Option(help="plain, tokenised, e2e, wikibio, totto, box-scores or summary.")
]
Intervals = Annotated[bool, typer.Option("--intervals", help="Add 95% confidence intervals.")]
RunsAndGrid = Annotated[
    list[str], typer.Argument(metavar="RUN... [KEY=A,B,C]...", help="Run folders, and settings.")
]


@app.command()
def evaluate(
    run: RunPath,
    settings: Settings = None,
    split: Split = None,
    metrics: Metrics = None,
    convention: Convention = None,
    intervals: Intervals = False,
    as_json: AsJson = True,
) -> None:
    """Generate for a split of the run's data, and print its scores."""
    print_json(
        d2tjax.evaluate(run, split, settings, metrics, convention=convention, intervals=intervals)
    )


@app.command()
def score(
    outputs: Annotated[str, typer.Argument(help="One text per line, the E2E TSV, or -.")],
    refs: Annotated[str, typer.Option(help=DATA_HELP)],
    settings: Settings = None,
    split: Split = None,
    metrics: Metrics = None,
    convention: Convention = None,
    intervals: Intervals = False,
    against: Annotated[str | None, typer.Option(help="Other outputs, for a paired test.")] = None,
    as_json: AsJson = True,
) -> None:
    """Score a file of outputs against references."""
    from d2tjax.evaluation.score_file import score_file

    print_json(
        score_file(
            outputs,
            refs,
            split,
            settings,
            metrics,
            convention=convention,
            intervals=intervals,
            against=against,
        )
    )


@app.command()
def sweep(
    words: RunsAndGrid,
    split: Annotated[
        str | None, typer.Option(help="Splits, with commas between; valid by default.")
    ] = None,
    metrics: Metrics = None,
    out: Annotated[str | None, typer.Option(help="A folder for sweep.csv and sweep.json.")] = None,
    save_best: Annotated[
        bool,
        typer.Option("--save-best", help="Make the best settings on valid the run's defaults."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score runs over checkpoints, splits and a grid of decode settings."""
    runs, grid = names_and_settings([*words, *([f"split={split}"] if split else [])])
    print_rows(d2tjax.sweep(runs, grid, metrics, out=out, save_best=save_best), as_json)


@app.command()
def bench(
    words: RunsAndGrid,
    train: Annotated[bool, typer.Option("--train", help="Time training steps.")] = False,
    random_length: Annotated[
        int | None, typer.Option(help="Time recipes, with random weights and texts of this length.")
    ] = None,
    inputs: Annotated[int, typer.Option(help="The most inputs to decode.")] = 1000,
    seconds: Annotated[float, typer.Option(help="The least time to measure each setting.")] = 2.0,
    as_json: AsJson = False,
) -> None:
    """Time decoding from text to text, over batch sizes, devices and searches."""
    from d2tjax.evaluation.stopwatch import described

    runs, grid = names_and_settings(words)
    rows = d2tjax.bench(
        runs, grid, train=train, random_length=random_length, inputs=inputs, seconds=seconds
    )
    print_rows(rows, as_json)
    if not as_json:
        print(*described(row["machine"] for row in rows), sep="\n")


@app.command()
def report(
    words: Annotated[
        list[str], typer.Argument(metavar="RUN... [KEY=VALUE]...", help="Run folders.")
    ],
    out: Annotated[str, typer.Option(help="The file to write.")] = "report.html",
    examples: Annotated[int, typer.Option(help="The examples to show of each run.")] = 4,
    rows: Annotated[str | None, typer.Option("--input", help="A file to take them from.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page with curves, sweeps, timings and examples."""
    runs, settings = names_and_settings(words)
    d2tjax.report(runs, out, settings, examples=examples, rows=rows)
    print_json({"report": out}) if as_json else print(out)


@ratings.command()
def export(
    words: Annotated[
        list[str],
        typer.Argument(metavar="SYSTEM... [KEY=VALUE]...", help="Outputs or run folders."),
    ],
    refs: Annotated[str, typer.Option(help=DATA_HELP)],
    rubric: Annotated[str, typer.Option(help="box-scores, comments or essays.")],
    out: Annotated[str, typer.Option(help="The CSV file to write.")],
    inputs: Annotated[int, typer.Option(help="The inputs to draw.")] = 50,
    split: Split = None,
    seed: Annotated[int, typer.Option(help="Chooses the inputs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a blind, shuffled sheet for raters, and its key."""
    from d2tjax.evaluation.ratings import export_sheet

    systems, settings = names_and_settings(words)
    result = export_sheet(
        systems, refs, rubric, out, inputs=inputs, split=split, overrides=settings, seed=seed
    )
    print_rows([result], False) if not as_json else print_json(result)


@ratings.command()
def read(
    sheets: Annotated[list[str], typer.Argument(help="The filled sheets, one from each rater.")],
    key: Annotated[
        str | None, typer.Option(help="By default, the one beside the first sheet.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print each system's mean ratings, with 95% intervals."""
    from d2tjax.evaluation.ratings import read_sheets

    print_rows(read_sheets(sheets, key), as_json)
