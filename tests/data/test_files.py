import pytest

from d2tjax import D2TError, prepare
from d2tjax.config.schema import Data
from d2tjax.data.datasets import Dataset
from d2tjax.data.example import fingerprint, group_by_input
from d2tjax.data.files import read_file, read_mappings

CLEAN = 'name,price,text\nCafé A,1.50,"Cheap, good."\n007,NA,No.\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="menu.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, Data(**settings), targets=True, check=True)

    return read


def test_cells_stay_text(read):
    assert [(e.source.cells, e.references) for e in read(CLEAN)] == [
        ({"name": "Café A", "price": "1.50"}, ("Cheap, good.",)),
        ({"name": "007", "price": "NA"}, ("No.",)),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        "Our menu, 2024\n\n" + CLEAN + ",,\n\n",
        "sep=;\nname;price;text\nCafé A;1.50;Cheap, good.\n;;\n007;NA;No.",
        "Text\tNAME\t Price\t\nCheap, good.\tCafé A \t1.50\t\nNo.\t007\tNA\t\n",
        'name, price, text\nCafé A, 1.50, "Cheap, good."\n007, NA, No.\n',
        '{"name": "Café A", "price": 1.50, "text": "Cheap, good."}\n\n'
        '{"price": "NA", "name": "007", "note": null, "text": ["No."]}\n',
        '[\n {"name": "Café A", "price": 1.50,\n  "text": "Cheap, good."},\n'
        ' {"price": "NA", "name": "007", "text": "No."}\n]\n',
        'mr,ref\n"name[Café A], price[1.50]","Cheap, good."\n"name[007],price[NA]",No.\n',
    ],
)
def test_a_file_saved_another_way_reads_the_same(read, content):
    assert fingerprint(read(content)) == fingerprint(read(CLEAN))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "menu.csv has no rows"),
        ("name,said\nA,B\n", {}, "no column 'text'.*name, said"),
        (CLEAN + "A,1,x,y\n", {}, "line 4: 4 cells"),
        (CLEAN + "A,x\n", {}, "line 4: 2 cells"),
        (CLEAN + "A,1,x\0\n", {}, "line 4: holds a NUL"),
        (CLEAN + 'A,1,"open\nB,2,x\n', {}, "line 4: not valid CSV"),
        ('a,text\n1,"two\nlines"\n2,\n', {}, "line 4: the text .* is empty"),
        ("a,a,text\n1,2,x\n", {}, "'a' appears twice"),
        ("a,A,text\n1,2,x\n", {}, "differ only in letter case"),
        (",a,text\n0,1,x\n", {}, "column 1 has a value but no name"),
        ("a,text\n1,x".encode("utf-16-le") + b"\xd8\0\xd8", {}, "data.encoding"),
        ('{"a": 1, "text": "x"}\n{"a": \n', {}, "line 2: expected one JSON object"),
        ('{"a": 1, "a": 2, "text": "x"}', {}, "repeated"),
        ('{"a": 1, "text": {"b": 1}}', {}, "line 1: 'text' holds a nested value"),
        ('{"text": "x", "a": ' + "[" * 40 + "]" * 40 + "}", {}, "more than 16 levels"),
        ('[\n{"a": 1, "text": "x"},\n{"a": 1,\n "text"}]', {}, "line 4, item 2: not JSON"),
        ('[{"a": 1, "text": "x"}\n{"a": 2}]', {}, "line 1, item 1: expected .* a comma"),
        ('[{"a": 1, "text": "x"}, ', {}, "item 2: not JSON"),
        ('[{"a": 1, "text": "x"}] {', {}, "goes on after"),
        ('{"a": "\\ud800", "text": "x"}', {}, "U\\+D800"),
        ("a,text\n\ufdd1,x\n", {}, "line 2: 'a' holds U\\+FDD1"),
        ("mr,ref\na[b],x\na[b,y\n", {}, "line 3: expected field"),
        (CLEAN, {"ignore": "prize"}, "data.ignore: .* did you mean price"),
        (CLEAN, {"fields": "nme"}, "data.fields: .* did you mean name"),
        (CLEAN, {"id": "key"}, "data.id"),
    ],
)
def test_bad_files_are_named_with_their_line(read, content, settings, message):
    with pytest.raises(D2TError, match=message):
        read(content, **settings)


def test_columns_take_the_roles_that_they_are_given(read):
    (row,) = read("key,a,b,said\n7,1,2,x\n", target="said", id="key", ignore="b")
    assert (row.id, row.source.cells, row.references) == ("7", {"a": "1"}, ("x",))
    (row,) = read('mr,ref,fixed\n"a[1], b[2]",x,0\n', fields="b")
    assert row.source.cells == {"b": "2"}


def test_python_values_read_as_a_file_would_spell_them():
    (row,) = read_mappings([{"a": 3, "b": True, "c": None, "d": float("nan"), "text": "x"}], Data())
    assert row.source.cells == {"a": "3", "b": "true"}


def test_rows_with_the_same_input_are_one_example(read):
    grouped = group_by_input(read("a,text\n1,x\n2,y\n1,z\n"))
    assert [(e.references, e.rows) for e in grouped] == [(("x", "z"), (0, 2)), (("y",), (1,))]


def test_no_input_is_on_both_sides_of_the_held_out_split(cafes):
    dataset = Dataset(Data(source=str(cafes)))
    train, valid = ({e.source.key for e in dataset.split(name)} for name in ("train", "valid"))
    assert len(valid) == 30
    assert not train & valid
    assert sum(split["references"] for split in prepare(cafes)["splits"].values()) == 600


def test_nested_values_become_fields_and_rows():
    row = {
        "venue": {"name": "Aroma", "address": {"city": "Leeds", "code": None}},
        "dishes": [{"name": "soup", "price": 4}, {"name": "pie"}],
        "tags": ["cosy", "cheap"],
        "facts": [["Aroma", "opened", 1999]],
    }
    (example,) = read_mappings([row], Data(ignore="venue.address"))
    rows = {}
    for field, value, entity, _ in example.source.records:
        rows.setdefault(entity, {})[field] = value
    assert list(rows.values()) == [
        {"venue.name": "Aroma"},
        {"dishes.name": "soup", "dishes.price": "4"},
        {"dishes.name": "pie"},
        {"tags": "cosy"},
        {"tags": "cheap"},
        {"subject": "Aroma", "predicate": "opened", "object": "1999"},
    ]


def test_dialogue_acts_are_triples(read):
    (row,) = read("mr,ref\n\"inform(name='A, B', food = Thai)&request(area)&bye()\",x\n")
    assert [(r.group, r.field, r.value) for r in row.source.records] == [
        ("inform", "name", "A, B"),
        ("inform", "food", "Thai"),
        ("request", "area", "?"),
        ("bye", "-", "?"),
    ]
