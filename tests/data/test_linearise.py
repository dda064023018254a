import random

import numpy as np
import pytest

from d2tjax.config.schema import Data
from d2tjax.data.batch import GROUP, NAME, UNKNOWN, VALUE
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.learning import learn_features
from d2tjax.data.tokenisers import symbol

RECORDS = [
    Record("full name", "Al Voss", "Al Voss", "home"),
    Record("points", "21", "Al Voss", "home"),
    Record("points", "9", "Bo Ives", "away"),
]


def encode(records, trained_on=RECORDS, **settings):
    config = Data(delexicalise="", **settings)
    features = learn_features([Example(Source(tuple(trained_on)), ("x",))], config)
    return features.encode(Example(Source(tuple(records))), config)


def test_each_token_knows_its_place():
    encoded = encode(RECORDS, linearise="values")
    home, away = symbol("group home"), symbol("group away")
    assert list(zip(encoded.tokens, encoded.layout.tolist(), strict=True)) == [
        (home, [0, 0, 1, 0, GROUP]),
        ("Al", [0, 1, 2, 0, NAME]),
        ("Voss", [0, 2, 1, 0, NAME]),
        ("21", [1, 1, 1, 0, VALUE]),
        (away, [1, 0, 1, 1, GROUP]),
        ("9", [1, 1, 1, 1, VALUE]),
    ]
    assert encode(RECORDS, linearise="names").tokens[1:5] == ["full", "name", "Al", "Voss"]


@pytest.mark.parametrize("style", ["markers", "names", "values", "triples"])
def test_shuffling_the_records_changes_nothing(style):
    wanted = encode(RECORDS, linearise=style)
    for seed in range(6):
        shuffled = encode(random.Random(seed).sample(RECORDS, 3), linearise=style)
        assert shuffled.ids == wanted.ids
        np.testing.assert_array_equal(shuffled.layout, wanted.layout)


def test_a_triple_is_three_tokens_however_long_its_value():
    assert len(encode(RECORDS, linearise="triples").ids) == 9


@pytest.mark.parametrize("style", ["markers", "names", "values"])
def test_what_is_unseen_or_missing_cannot_be_copied(style):
    extra = [
        Record("secret", "x", "Bo Ives", "away"),
        Record("full name", "n/a", "Bo Ives", "away"),
    ]
    assert (
        encode(RECORDS + extra, linearise=style).tokens == encode(RECORDS, linearise=style).tokens
    )
    assert encode([Record("points", "9", "Cy", "bench")], linearise=style).ids[0] == UNKNOWN
    assert "NA" in encode([Record("points", "NA")], linearise=style).tokens


def test_rare_fields_share_an_embedding():
    rows = [{"odd": "1", "name": "a"}, {"name": "b", "rare": "2"}]
    examples = [Example(Source(tuple(Record(*cell) for cell in r.items())), ("x",)) for r in rows]
    features = learn_features(examples, Data(min_field_count=2))
    assert (features.fields, features.embedded_fields) == (("name", "odd", "rare"), 2)
