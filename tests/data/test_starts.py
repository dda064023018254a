import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.config.schema import Data
from d2tjax.data import synthetic
from d2tjax.data.batch import FREE, JOINED, LOCKED
from d2tjax.data.delexicalise import mentions
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.files import read_mappings
from d2tjax.data.learning import learn_features
from d2tjax.data.starts import set_apart
from d2tjax.data.tokenisers import tidy

RECORDS = (Record("name", "The Mill"), Record("food", "Thai"))
PIECES = [
    "The Mill",
    "the mill",
    "Mill",
    "Thai",
    "Zoë",
    "北京",
    "£20",
    "3.5",
    "-",
    "(",
    ".",
    " ",
    "\n",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join).map(tidy)


def learn(tokeniser):
    rows = synthetic.rows(60)
    examples = [
        example._replace(references=(row["text"],))
        for example, row in zip(read_mappings(rows, Data()), rows, strict=True)
    ]
    return learn_features(examples, Data(tokeniser=tokeniser, vocabulary_size=150))


FEATURES = {kind: learn(kind) for kind in ("word", "subword", "character")}


def encode(draft="", required=(), kind="word"):
    example = Example(Source(RECORDS, draft=draft, required=tuple(required)))
    return FEATURES[kind].encode(example, Data())


@pytest.mark.parametrize("kind", FEATURES)
@given(draft=texts)
def test_a_draft_is_spelt_back_exactly(kind, draft):
    row = encode(draft, kind=kind)
    assert FEATURES[kind].decode(row.start, row) == draft
    assert set(row.locks) <= {FREE}


@pytest.mark.parametrize("kind", FEATURES)
@given(draft=texts, required=st.lists(texts.filter(bool), max_size=3))
def test_the_locked_tokens_hold_every_phrase_whatever_happens_around_them(kind, draft, required):
    row, features = encode(draft, required, kind), FEATURES[kind]
    assert features.decode(row.start, row).startswith(draft)
    filler = features.tokens.index("a")
    for between in ([], [filler]):
        ids = list(between)
        for word, lock in zip(row.start, row.locks, strict=True):
            ids += {FREE: [], JOINED: [word], LOCKED: [word, *between]}[lock]
        text = set_apart(features.decode(ids, row), required)
        assert all(phrase in text for phrase in required)


def test_a_phrase_is_locked_where_the_draft_has_it_and_else_follows_it():
    row = encode("Thai food at The Mill", ["open late", "food at", "late", "The Mill"])
    assert FEATURES["word"].decode(row.start, row) == "Thai food at The Mill open late"
    assert row.locks == [FREE, JOINED, LOCKED, LOCKED, JOINED, LOCKED]


def test_a_phrase_is_parted_from_a_word_that_ran_into_it():
    assert set_apart("a bobcats, (dog)", ["cat", "dog"]) == "a bob cat s, (dog)"
    assert set_apart("cats catty", ["cat", "cats"]) == "cats cat ty"
    assert set_apart("two cats", ["cat", "cats"]) == "two cats cat"


@given(
    text=st.text("ab1. ", max_size=12),
    phrases=st.lists(st.text("ab1", min_size=1, max_size=3), max_size=4),
)
def test_parting_one_phrase_never_breaks_another(text, phrases):
    parted = set_apart(text, phrases)
    assert all(mentions(phrase, parted, any_case=False) for phrase in phrases)


def test_phrases_come_as_a_list_or_between_bars():
    rows = [{"name": "A", "Must": cell} for cell in ("x y| z |", ["x y", "z"], None)]
    found = read_mappings(rows, Data(required="must"))
    assert [each.source.required for each in found] == [("x y", "z"), ("x y", "z"), ()]
    assert found[0].source.records == (Record("name", "A"),)
