import json

import pytest

from d2tjax import D2TError, prepare
from d2tjax.config.schema import Data, Train
from d2tjax.data import builders, lazy
from d2tjax.data.batching import Batches
from d2tjax.data.datasets import Dataset
from d2tjax.data.learning import learn_features
from tests.games import game
from tests.helpers import corpus_folder

LONG = [f"w{number}" for number in range(1, 13)]
BOX = "\t".join(["image:<none>", *(f"title_{n}:{w}" for n, w in enumerate(LONG, 1)), "at_1:9:30"])
ROW = "2\tname_||_home_$$_team\tal_$$_voss_||_a&amp;b\tal_$$_voss played .\r\n"
ENTRY = """<benchmark><entries>
<entry category="Food"><modifiedtripleset>
<mtriple>Pea_soup | mainIngredient | "split_peas"</mtriple></modifiedtripleset>
<lex>Pea soup has peas &amp; more.</lex><lex>It has peas.</lex></entry>
</entries></benchmark>"""
DART = {
    "tripleset": [["Pea soup", "MAIN_INGREDIENT", "split peas"]],
    "annotations": [{"text": "x"}],
}
TRIPLE = {"subject": "Pea soup", "predicate": "main ingredient", "object": "split peas"}
TABLE_TEXT, WEBNLG = "MSRA_NLC.Table2Text.train", "webnlg_challenge_2017/train/1triples/a.xml"


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("D2TJAX_CORPORA", str(tmp_path))

    def corpus(name, files, prepare=True):
        for path, content in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(content.encode(errors="surrogateescape"))
        return Dataset(Data(source=name), prepare)

    return corpus


@pytest.mark.parametrize(
    ("name", "files", "cells", "text"),
    [
        (
            "wikibio",
            {"train.box": BOX, "train.summary": "first .\n\n"},
            {"title": " ".join(LONG), "at": "9:30"},
            "first .",
        ),
        (
            "wikibio",
            {"train/train.box": BOX, "train/train.nb": "2\n", "train/train.sent": "first .\nmore"},
            {"title": " ".join(LONG), "at": "9:30"},
            "first .",
        ),
        (
            "wikitabletext",
            {TABLE_TEXT: ROW},
            {"name": "al voss", "home team": "a&b"},
            "al voss played .",
        ),
        ("webnlg", {WEBNLG: ENTRY}, TRIPLE, "Pea soup has peas & more."),
        ("dart", {"dart-v1.1.1-full-train.json": json.dumps([DART], indent=2)}, TRIPLE, "x"),
    ],
)
def test_official_layouts_are_built(corpus, name, files, cells, text):
    (built,) = corpus(name, files).split("train")
    assert (built.source.cells, built.references[0]) == (cells, text)
    assert [built] == corpus(name, files, prepare=False).split("train")


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("wikibio", {"train.box": f"{BOX}\nname", "train.summary": "a\nb"}, r"box, line 2: expec"),
        ("wikibio", {"train.box": f"{BOX}\n{BOX}", "train.summary": "a"}, r"line 2: .*only 1 line"),
        ("wikibio", {"train.box": BOX, "train.summary": "\udce9"}, r"summary, line 1: not UTF-8"),
        (
            "wikibio",
            {"train/train.box": BOX, "train/train.nb": "3", "train/train.sent": "a\nb"},
            r"nb, line 1: .*sent ends before",
        ),
        (
            "wikibio",
            {"train/train.box": BOX, "train/train.nb": "1", "train/train.sent": "a\nb"},
            r"sent, line 2: .*no article",
        ),
        ("wikitabletext", {TABLE_TEXT: ROW + "3" + ROW[1:]}, "train, line 2: 3 columns, 2 names"),
        ("wikitabletext", {TABLE_TEXT: ROW + "2\ta"}, "train, line 2: expected"),
        ("webnlg", {WEBNLG: ENTRY.replace("&amp;", "&")}, "a.xml, line 4: not valid XML"),
        ("webnlg", {WEBNLG: ENTRY.replace("soup |", "")}, "a.xml, line 2: not a set of triples"),
        (
            "dart",
            {"dart-v1.1.1-full-train.json": f"[{json.dumps(DART)},\n{{}}]"},
            "line 2, item 2: not a DART entry",
        ),
        ("sbnation", {"train.json": json.dumps([game(0), {}])}, "line 1, item 2: not a box score"),
        ("totto", {"totto_train_data.jsonl": '\n{"table": 1}'}, "line 2: not a ToTTo example"),
    ],
)
def test_a_malformed_file_is_named_with_its_line(corpus, name, files, message):
    with pytest.raises(D2TError, match=message):
        corpus(name, files).split("train")


def test_box_scores_have_entities_and_sides_and_no_missing_values(corpus):
    (example,) = corpus("sbnation", {"train.json": json.dumps([game(0)])}).split("train")
    names, records = game(0)["box_score"]["PLAYER_NAME"].values(), example.source.records
    sides = {record.entity: record.group for record in records}
    assert [sides[name] for name in names] == ["away", "away", "home", "home"]
    assert len(sides) == 6
    assert "N/A" not in {record.value for record in records}


def test_names_in_a_box_score_are_tidied_like_its_values(corpus):
    messy = game(0)
    names = messy["box_score"]["PLAYER_NAME"]
    clean = set(names.values())
    for number, space in zip(names, ["\t", "\xa0", "  ", " "], strict=True):
        names[number] = names[number].replace(" ", space)
    (example,) = corpus("sbnation", {"train.json": json.dumps([messy])}).split("train")
    assert clean < {record.entity for record in example.source.records}


def test_without_a_training_split_the_validation_games_not_in_test_stand_in(corpus, capsys):
    files = {
        "valid.json": json.dumps([game(seed) for seed in [*range(50), *range(20, 50)]]),
        "test.json": json.dumps([game(seed) for seed in range(10)]),
    }
    dataset = corpus("rotowire", files)
    keys = [{e.source.key for e in dataset.split(name)} for name in ("train", "valid", "test")]
    assert all(keys) and sum(map(len, keys)) == len(set().union(*keys)) == 50
    warnings = capsys.readouterr().err
    assert "are cut from its validation split" in warnings
    assert "holds 10 examples, and the official split 728" in warnings
    assert list(prepare("rotowire")["splits"]) == ["valid", "test"]


def test_a_large_corpus_streams_through_shards_into_batches(corpus, monkeypatch):
    monkeypatch.setattr(builders, "_SHARD_EXAMPLES", 16)
    monkeypatch.setattr(lazy, "_MOST_HELD", 20)
    files = {
        "train.box": "".join(f"name_1:n{n}\n" for n in range(50)),
        "train.summary": "".join(f"n{n} lived\n" for n in range(50)),
    }
    dataset = corpus("wikibio", files)
    examples = dataset.split("train")
    assert isinstance(examples, lazy.Lazy)
    assert len(list(dataset.prepared.folder.glob("*.array_record*"))) == 4
    assert [each.references[0] for each in examples] == files["train.summary"].splitlines()
    assert [each.rows for each in examples[::20]] == [(0,), (20,), (40,)]
    features = learn_features(examples, Data())
    encoded = lazy.mapped(lambda example: features.encode(example, Data()), examples)
    assert Batches(encoded, Train(batch_size=10), 0).steps_per_epoch == 5


def test_the_real_samples_are_read():
    for name in ("wikibio", "dart", "rotowire"):
        corpus_folder(name)
    sizes = {
        name: [len(Dataset(Data(source=name), False).as_found(s)) for s in ("train", "valid")]
        for name in ("wikibio", "dart", "rotowire")
    }
    assert sizes == {"wikibio": [582, 100], "dart": [0, 2768], "rotowire": [0, 722]}
