import csv
import json

import pytest

from d2tjax import D2TError
from d2tjax.evaluation.ratings import export_sheet, read_sheets
from tests.helpers import command


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "refs.csv").write_text("topic,text\n" + "".join(f"t{n},x\n" for n in range(30)))
    for system, start in (("alpha", "=SUM"), ("omega", "plain")):
        (tmp_path / system).write_text("".join(f"{start}({n})\n" for n in range(30)))
    export_sheet(["alpha", "omega"], "refs.csv", "essays", "sheet.csv", inputs=20)
    with open("sheet.csv", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def fill(sheet, name, rate, **form):
    with open(name, "w", encoding="utf-8") as file:
        rows = [[*row[:3], *rate(row[2])] for row in sheet[1:]]
        csv.writer(file, **form).writerows([sheet[0], *rows])
    return name


def test_the_sheet_is_blind_shuffled_and_holds_no_formula(sheet):
    header, *rows = sheet
    assert header[3].startswith("integrity (1 to 5): ")
    assert "alpha" not in str(sheet)
    starts = [row[2].partition("(")[0] for row in rows]
    assert sorted(starts) == ["'=SUM"] * 20 + ["plain"] * 20
    assert starts not in (sorted(starts), sorted(starts)[::-1])
    assert all(row[1] == f"topic: t{row[2].partition('(')[2][:-1]}" for row in rows)
    with pytest.raises(D2TError, match="exists"):
        export_sheet(["alpha"], "refs.csv", "essays", "sheet.csv")


def test_raters_are_averaged_and_means_get_intervals(sheet):
    first = fill(sheet, "one.csv", lambda text: (5 if "SUM" in text else 1 + int(text[-2]) % 2, ""))
    second = fill(
        sheet, "two.csv", lambda text: ("4,0" if "SUM" in text else "", ""), delimiter=";"
    )
    done = command("ratings", "read", first, second, "--key", "sheet.key.json", "--json")
    alpha, omega = json.loads(done.stdout)
    figures = {"mean": 4.5, "low": 4.5, "high": 4.5, "inputs": 20, "ratings": 40}
    assert alpha == {"system": "alpha", "question": "integrity", **figures}
    assert 1 < omega["low"] < omega["mean"] < omega["high"] < 2


@pytest.mark.parametrize("cell", ["6", "good", "nan"])
def test_a_rating_off_the_scale_is_refused_with_its_line(sheet, cell):
    with pytest.raises(D2TError, match=f"line 2: relevance must be 1 to 5, not '{cell}'"):
        read_sheets([fill(sheet, "sheet.csv", lambda text: (1, cell))])


def test_an_unfilled_sheet_gives_no_number(sheet):
    with pytest.raises(D2TError, match="no ratings"):
        read_sheets(["sheet.csv"])
