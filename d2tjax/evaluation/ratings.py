"""Ratings by people: a blind sheet to fill in, and the means of the sheets that come back."""

import json
import os
import random
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from d2tjax.config.resolve import Overrides
from d2tjax.data.example import Example
from d2tjax.data.sources import file_rows
from d2tjax.errors import D2TError, suggest
from d2tjax.evaluation.outputs import read_outputs
from d2tjax.evaluation.score_file import read_references
from d2tjax.evaluation.sheets import to_csv
from d2tjax.metrics import significance
from d2tjax.storage import PathLike, locate, read_text, write_whole


class Question(NamedTuple):
    text: str
    lowest: int
    highest: int | None
    """None for a count."""

    @property
    def scale(self) -> str:
        return "a count" if self.highest is None else f"{self.lowest} to {self.highest}"


RUBRICS = {
    "box-scores": {
        "supported": Question("How many facts in the text does the record support?", 0, None),
        "contradicting": Question("How many facts in the text contradict the record?", 0, None),
        "order": Question("How natural is the order of the facts?", 1, 7),
    },
    "comments": {
        "coherence": Question("How well does the comment fit the article?", 0, 10),
        "informativeness": Question("How much does it say that is particular to it?", 0, 10),
        "fluency": Question("How fluent and correct is its language?", 0, 10),
    },
    "essays": {
        "integrity": Question("How fully does the essay cover all the topics?", 1, 5),
        "relevance": Question("How closely does it keep to the topics?", 1, 5),
    },
}
_ID = "item"


def export_sheet(
    systems: Sequence[PathLike],
    references: PathLike,
    rubric: str,
    out: PathLike,
    *,
    inputs: int = 50,
    split: str | None = None,
    overrides: Overrides = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Write the sheet for raters, and beside it the key that says whose each text is.

    A system is a file of outputs or a run folder. `seed` chooses the inputs; the order is secret.
    """
    if rubric not in RUBRICS:
        raise D2TError(f"unknown rubric {rubric!r}; {suggest(rubric, RUBRICS)}")
    if inputs < 1 or not systems:
        raise D2TError("a sheet needs at least one system and one input")
    sheet, key = locate(out), locate(_key_of(out))
    if taken := [path for path in (sheet, key) if path.exists()]:
        raise D2TError(f"{taken[0]} exists, and ratings may depend on it; choose another --out")
    examples, _ = read_references(references, split, overrides)
    chosen = random.Random(seed).sample(range(len(examples)), min(inputs, len(examples)))
    items = [
        (system, number, text)
        for system in dict.fromkeys(os.fspath(each) for each in systems)
        for number, text in zip(chosen, _texts(system, examples, chosen), strict=True)
    ]
    random.SystemRandom().shuffle(items)
    # Its own prefix ties each row to this key, and keeps a spreadsheet from reading a number.
    prefix = f"r{secrets.token_hex(3)}"
    by_id = {f"{prefix}_{row}": item for row, item in enumerate(items, 1)}
    blanks = {f"{name} ({q.scale}): {q.text}": "" for name, q in RUBRICS[rubric].items()}
    rows = [
        {_ID: name, "record": _described(examples[number]), "text": text, **blanks}
        for name, (_, number, text) in by_id.items()
    ]
    owners = {name: [system, number] for name, (system, number, _) in by_id.items()}
    write_whole(key, json.dumps({"rubric": rubric, "items": owners}) + "\n")
    # Without a byte-order mark, Excel does not read UTF-8.
    write_whole(sheet, "\ufeff" + to_csv(rows))
    return {"sheet": os.fspath(out), "key": _key_of(out), "rows": len(rows)}


def read_sheets(sheets: Sequence[PathLike], key: PathLike | None = None) -> list[dict[str, Any]]:
    """For each system and question, the mean over inputs with its 95% interval.

    Several sheets are several raters' copies, whose ratings of one text are averaged first.
    """
    key = key or _key_of(sheets[0])
    try:
        saved = json.loads(read_text(key))
        questions, owners = RUBRICS[saved["rubric"]], saved["items"]
    except (ValueError, KeyError, TypeError) as error:
        raise D2TError(f"{key} is not the key of a sheet") from error
    ratings: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for sheet in sheets:
        for item, question, value in _ratings(sheet, questions, owners):
            system, number = owners[item]
            ratings[system, question][number].append(value)
    if not ratings:
        raise D2TError(f"{sheets[0]} holds no ratings")
    results = []
    for (system, question), by_input in sorted(ratings.items()):
        means = np.array([np.mean(by_input[number]) for number in sorted(by_input)])
        draws = significance.resamples(len(means))
        low, high = significance.interval(np.array([each @ means for each in draws]) / len(means))
        counts = {"inputs": len(means), "ratings": sum(map(len, by_input.values()))}
        figures = {"mean": float(means.mean()), "low": low, "high": high}
        results.append({"system": system, "question": question, **figures, **counts})
    return results


def _key_of(sheet: PathLike) -> str:
    return f"{os.path.splitext(sheet)[0]}.key.json"


def _described(example: Example) -> str:
    return "\n".join(f"{each.label}: {each.value}" for each in example.source.records)


def _texts(system: str, examples: Sequence[Example], chosen: list[int]) -> list[str]:
    if not locate(system).is_dir():
        outputs = read_outputs(system, examples)
        return [outputs[number] for number in chosen]
    from d2tjax.runtime.loading import load

    run = load(system)
    return [each.text for each in run.decode([examples[number] for number in chosen], run.config)]


def _ratings(
    sheet: PathLike, questions: Mapping[str, Question], owners: Mapping[str, Any]
) -> Iterator[tuple[str, str, float]]:
    """An empty cell is no rating."""
    seen = set()
    for row in file_rows(sheet, [_ID, "record", "text"]):
        cells = {
            name.casefold().split(" (")[0]: str(cell).strip() for name, cell in row.cells.items()
        }
        if lacking := [name for name in (_ID, *questions) if name not in cells]:
            raise D2TError(f"{sheet} has no column {lacking[0]!r}")
        item = cells[_ID].casefold()
        if item not in owners or item in seen:
            fault = "is there twice" if item in seen else "is not in the key"
            raise D2TError(f"{row.place}: the item {cells[_ID]!r} {fault}")
        seen.add(item)
        for name, question in questions.items():
            if cells[name]:
                yield item, name, _rating(cells[name], question, f"{row.place}: {name}")


def _rating(cell: str, question: Question, place: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = np.nan
    if not (np.isfinite(value) and question.lowest <= value <= (question.highest or np.inf)):
        raise D2TError(f"{place} must be {question.scale}, not {cell!r}")
    return value
