import gzip
import hashlib
import json

import pytest

from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data.datasets import SPLITS, Dataset
from tests.helpers import corpus_folder

STORY = "One line.\n\nAnother.\n\n@highlight\n\nFirst\n\n@highlight\n\nSecond!"
CONTEXT = "Dr. Ash left. Then Dr. Ash didn't stay (in 1.5 days). It rained."
QUESTION = {
    "id": "q",
    "question": "Who's it?",
    "answers": [{"text": "Dr. Ash", "answer_start": 19}],
}
COMPRESSION = json.dumps(
    {"graph": {"sentence": "A b c."}, "compression": {"text": "A c."}}, indent=1
)
POST = "<doc id=0>\n{}<summary>\n 甲\n</summary>\n<short_text>\n 甲<乙\n</short_text>\n</doc>\n"
OFFICIAL = {
    "cnndm": (
        {
            "url_lists/all_train.txt": "u\n",
            f"dailymail/stories/{hashlib.sha1(b'u').hexdigest()}.story": STORY,
        },
        [("One line. Another.", "First . Second!")],
    ),
    "gigaword": (
        {"train/train.article.txt": "a b\n", "train/train.title.txt": "a\n"},
        [("a b", "a")],
    ),
    "lcsts": (
        {"PART_I.txt": POST.format("") + POST.format("<human_label>2</human_label>\n")},
        [("甲<乙", "甲")],
    ),
    "squad": (
        {
            "train-v1.1.json": json.dumps(
                {"data": [{"title": "t", "paragraphs": [{"context": CONTEXT, "qas": [QUESTION]}]}]}
            )
        },
        [("Then Dr . Ash did n't stay ( in 1.5 days ) .", "Who 's it ?")],
    ),
    "google_compression": (
        {"data/sent-comp.train01.json.gz": f"{COMPRESSION}\n\n{COMPRESSION}\n"},
        [("A b c.", "A c.")] * 2,
    ),
}


def write(root, monkeypatch, name, files):
    monkeypatch.setenv("D2TJAX_CORPORA", str(root))
    for file, content in files.items():
        (path := root / name / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            gzip.compress(content.encode()) if file.endswith(".gz") else content.encode()
        )


@pytest.mark.parametrize("name", OFFICIAL)
def test_an_official_layout_is_read_and_built(name, tmp_path, monkeypatch):
    files, expected = OFFICIAL[name]
    write(tmp_path, monkeypatch, name, files)
    raw, built = (Dataset(Data(source=name), prepare).split("train") for prepare in (False, True))
    assert list(built) == raw
    assert [(each.source.records[0].value, *each.references) for each in raw] == expected
    assert [tag.text for tag in raw[0].source.tags] == ["Dr . Ash"] * (name == "squad")


def test_an_answer_that_is_not_at_its_place_is_named(tmp_path, monkeypatch):
    content = OFFICIAL["squad"][0]["train-v1.1.json"].replace("19", "20")
    write(tmp_path, monkeypatch, "squad", {"train-v1.1.json": content})
    with pytest.raises(D2TError, match=r"question q: the answer 'Dr. Ash' is not at its place"):
        Dataset(Data(source="squad"), False).split("train")


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("google_compression", [8000, 1000, 1000]),
        ("cnndm", [801, 98, 101]),
        ("squad", [11_291, 5665, 4905]),
        ("gigaword", [0, 0, 1951]),
        ("lcsts", [0, 0, 725]),
        ("thucnews_titles", [2400, 200, 200]),
        ("chinese_medical_questions", [5722, 754, 698]),
        ("flickr8k_small", [3252, 428, 320]),
    ],
)
def test_the_real_splits_have_their_sizes_and_share_no_input(name, texts):
    corpus_folder(name)
    splits = list(map(Dataset(Data(source=name), False).as_found, SPLITS))
    assert [sum(len(each.references) for each in split) for split in splits] == texts
    inputs = [{each.source.key for each in split} for split in splits]
    assert len(set.union(*inputs)) == sum(map(len, inputs))
