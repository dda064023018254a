import functools
import hashlib
import http.server
import importlib.util
import json
import threading
import zipfile

import pytest

from d2tjax import D2TError, prepare
from d2tjax.config.schema import Data
from d2tjax.data.corpora import E2E, Corpus
from d2tjax.data.datasets import Dataset
from d2tjax.data.example import group_by_input
from d2tjax.data.raw_files import find_raw_files
from tests.helpers import TINY, command, corpus_folder, words

ROWS = "mr,ref\n" + "".join(
    f'"name[N{i % 5}], food[Thai]",N{i % 5} is Thai {i}.\n' for i in range(9)
)


@pytest.fixture
def small_e2e(tmp_path, monkeypatch):
    monkeypatch.setenv("D2TJAX_CORPORA", str(tmp_path))
    (tmp_path / "e2e").mkdir()
    (tmp_path / "e2e" / "trainset.csv").write_text(ROWS)
    return tmp_path / "e2e" / "trainset.csv"


@pytest.mark.parametrize(
    ("name", "texts", "test_inputs"),
    [
        ("e2e", [42061, 4672, 4693], 630),
        ("e2e_cleaned", [33525, 4299, 4693], 1847),
        ("multi30k", [29000, 1014, 1000], 1000),
        ("wikitabletext", [10000, 1318, 2000], 2000),
        ("webnlg", [18102, 2268, 4928], 1862),
    ],
)
def test_real_corpora_have_their_published_sizes(name, texts, test_inputs):
    corpus_folder(name)
    splits = prepare(name)["splits"]
    assert [split["references"] for split in splits.values()] == texts
    assert splits["test"]["inputs"] == test_inputs


def test_the_built_data_set_holds_what_the_file_does(small_e2e):
    dataset = Dataset(Data(source="e2e"))
    built, direct = dataset.split("train"), group_by_input(E2E.read([small_e2e]))
    assert [e._replace(place="") for e in built] == [e._replace(place="") for e in direct]
    assert list(dataset.prepared.folder.glob("*.array_record*"))
    narrowed = Dataset(Data(source="e2e", ignore="name")).split("train")
    assert [len(e.references) for e in narrowed] == [9]


def test_a_part_is_not_passed_off_as_the_whole(small_e2e, capsys):
    assert list(prepare("e2e")["splits"]) == ["train"]
    warnings = capsys.readouterr().err
    assert "devset.csv is missing" in warnings
    assert "trainset.csv is not the official file" in warnings


def test_changed_files_are_built_again(small_e2e):
    assert prepare("e2e")["splits"]["train"]["references"] == 9
    small_e2e.write_text(ROWS + "name[Z],Z.\n")
    assert prepare("e2e")["splits"]["train"]["references"] == 10


def test_a_corpus_prepares_and_trains_without_tensorflow(small_e2e, tmp_path):
    """github.com/tensorflow/datasets/issues/11058"""
    if importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is installed")
    cache = {"D2TJAX_CACHE": str(tmp_path / "cache")}
    assert json.loads(command("prepare", "e2e", "--json", environment=cache).stdout)["folder"]
    done = command(
        "train", "pointer-generator", "--data", "e2e", "--out", tmp_path / "run", *words(TINY)
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("D2TJAX_CORPORA", raising=False)
    monkeypatch.setenv("D2TJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "rows.csv").write_text(ROWS)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def test_downloads_are_checked(server):
    def fetch(name, checksum):
        return find_raw_files(
            Corpus("toy", "", server, {"train": {name: checksum}}, E2E.read, "e2e")
        )

    with pytest.raises(D2TError, match=r"checksum is wrong.*rows.csv.*D2TJAX_CORPORA/toy"):
        fetch("rows.csv", "0" * 64)
    with pytest.raises(D2TError, match=r"404.*gone.csv"):
        fetch("gone.csv", "0" * 64)
    (path,) = fetch("rows.csv", hashlib.sha256(ROWS.encode()).hexdigest()).paths["train"]
    assert path.read_text() == ROWS


def test_an_archive_is_unpacked_and_its_files_are_checked(server, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in ("top/a/2.csv", "top/a/1.csv", "top/other.txt", "top/a/../../out.csv"):
            archive.writestr(name, name)

    def fetch(checksum):
        splits, address = {"train": {"a/*.csv": checksum}}, (f"{server}all.zip", None)
        return find_raw_files(Corpus("toy", "", server, splits, E2E.read, "e2e", address))

    with pytest.raises(D2TError, match="checksum is wrong"):
        fetch("0" * 64)
    paths = fetch(hashlib.sha256(b"top/a/1.csvtop/a/2.csv").hexdigest()).paths["train"]
    assert [path.name for path in paths] == ["1.csv", "2.csv"]
    assert not list(tmp_path.rglob("out.csv")) + list(tmp_path.rglob("other.txt"))


def test_a_corpus_with_no_checked_download_says_where_to_get_it(server):
    with pytest.raises(D2TError, match=r"train.json, .*sbnation.tar.bz2 .*D2TJAX_CORPORA/sbnation"):
        prepare("sbnation")
