import datetime

import openpyxl
import pandas
import pyarrow
import pytest
from pyarrow import parquet

from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data.files import read_file, read_mappings
from d2tjax.data.sources import file_rows

CSV = "name;code;price;opened;text\r\nCafé Zoë;007;1.50;2020-03-01;It’s £1.50 at Café Zoë.\r\n"
CELLS = {"name": "Café Zoë", "code": "007", "price": "1.50", "opened": "2020-03-01"}
TEXT = "It’s £1.50 at Café Zoë."


def only_row(path, **settings):
    (row,) = read_file(path, Data(**settings), targets=True)
    return row.source.cells, row.references


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings_are_read(encoding, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.encode(encoding))
    assert only_row(tmp_path / "a.csv") == (CELLS, (TEXT,))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Кафе находится у реки."),
        ("gbk", "这家餐厅在河边。"),
        ("cp932", "川のそばにある店です。"),
    ],
)
def test_another_encoding_must_be_named(encoding, text, tmp_path):
    (tmp_path / "a.csv").write_bytes(f"name,text\nA,{text}\n".encode(encoding))
    assert only_row(tmp_path / "a.csv", encoding=encoding)[1] == (text,)
    with pytest.raises(D2TError, match=r"data\.encoding"):
        only_row(tmp_path / "a.csv")
    with pytest.raises(D2TError, match="line 2: not utf-8 text"):
        only_row(tmp_path / "a.csv", encoding="utf-8")


def test_a_workbook_is_read_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    sheet = book.create_sheet("menu")
    for row in (["Our menu"], [], ["Name", "code", "price", "opened", "TEXT"], []):
        sheet.append(row)
    sheet.append(["Café Zoë", 7, 1.5, datetime.date(2020, 3, 1), TEXT])
    sheet["B5"].number_format, sheet["C5"].number_format = "000", "0.00"
    book.save(tmp_path / "a.xlsx")
    cells, texts = only_row(tmp_path / "a.xlsx")
    assert ({k.lower(): v for k, v in cells.items()}, texts) == (CELLS, (TEXT,))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(D2TError, match="in menu and menu Copy"):
        only_row(tmp_path / "a.xlsx")


def test_parquet_and_frames_keep_their_numbers(tmp_path):
    frame = pandas.DataFrame({"n": [3, None], "x": [1.1, 2.5], "text": ["a", "b"]}, index=[5, 9])
    wanted = [{"n": "3", "x": "1.1"}, {"x": "2.5"}]
    assert [each.source.cells for each in read_mappings(frame, Data())] == wanted
    parquet.write_table(pyarrow.table(frame.astype({"x": "float32"})), tmp_path / "a.parquet")
    rows = read_file(tmp_path / "a.parquet", Data(), targets=True)
    assert [each.source.cells for each in rows] == wanted


def test_parallel_files_go_line_by_line(tmp_path):
    (tmp_path / "a.src").write_text("one, two\n\n")
    with pytest.raises(D2TError, match=r"cannot read .*a\.tgt"):
        only_row(tmp_path / "a.src")
    (tmp_path / "a.tgt").write_text("eins, zwei\n")
    assert only_row(tmp_path / "a.src") == ({"source": "one, two"}, ("eins, zwei",))
    (tmp_path / "a.tgt").write_text("eins\n\ndrei\n")
    with pytest.raises(D2TError, match="has more lines"):
        only_row(tmp_path / "a.src")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_refused(name, tmp_path):
    (tmp_path / name).write_text(CSV)
    with pytest.raises(D2TError, match=f"{name} is not a"):
        only_row(tmp_path / name)


@pytest.mark.parametrize("cell", ["Zoë", "°C", "µm²"])
def test_short_and_odd_utf8_is_not_taken_for_windows_text(tmp_path, cell):
    (tmp_path / "odd.csv").write_text(f"name,text\n€5,{cell}\n", "utf-8")
    (row,) = file_rows(tmp_path / "odd.csv", ["text"])
    assert row.cells == {"name": "€5", "text": cell}
