import numpy as np
import pytest

from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data import synthetic
from d2tjax.data.batch import END, UNKNOWN
from d2tjax.data.delexicalise import delexicalise, name_like_fields, relexicalise
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.features import Features
from d2tjax.data.learning import learn_features
from d2tjax.data.tokenisers import CLOSE, OPEN


def example(text, **cells):
    records = tuple(Record(field, value) for field, value in cells.items() if value)
    return Example(Source(records), (text,), place="menu.csv, line 7")


CAFES = [example(**row) for row in synthetic.rows(200)]


@pytest.mark.parametrize(
    ("cells", "text", "expected"),
    [
        ({"a": "Aroma"}, "Aroma's not Aromatic.", "<value a>'s not Aromatic."),
        (
            {"a": "The Mill", "b": "The Mill Road"},
            "The Mill, The Mill Road",
            "<value a>, <value b>",
        ),
        ({"a": "5"}, "5 of 55, 3.5 or 5.1; 5.", "<value a> of 55, 3.5 or 5.1; <value a>."),
        ({"a": "2", "b": "2"}, "2 beds, 2 baths", "<value a> beds, <value b> baths"),
        ({"a": "latte"}, "Latte is latte", "<Value a> is <value a>"),
        ({"a": "北京"}, "在北京吃饭", "在<value a>吃饭"),
        ({"a": r"C++ (\1)"}, r"İ like C++ (\1)", "İ like <value a>"),
    ],
)
def test_delexicalising_and_its_reverse(cells, text, expected):
    plain = delexicalise(example(text, **cells), lambda record: True)
    assert plain.references[0].replace(OPEN, "<").replace(CLOSE, ">") == expected
    assert relexicalise(plain.references[0], plain.source) == text


def test_only_open_ended_quoted_fields_are_delexicalised():
    assert name_like_fields(CAFES, lambda record: False) == ["name"]


@pytest.mark.parametrize("tokeniser", ["word", "character", "subword"])
@pytest.mark.parametrize("fields", ["auto", ()])
def test_ids_spell_the_text_again_with_unseen_words(tokeniser, fields):
    config = Data(tokeniser=tokeniser, delexicalise=fields, vocabulary_size=200)
    features = Features.from_json(learn_features(CAFES, config).to_json())
    text = "Żółw 北京 42 is a pub that serves Thai food."
    encoded = features.encode(example(text, name="Żółw 北京 42", kind="pub", food="Thai"), config)
    *ids, last = encoded.targets[0]
    assert last == END
    assert features.decode(ids, encoded) == text


def test_unknown_words_get_the_position_of_their_first_use():
    config = Data(delexicalise=())
    features = learn_features(CAFES, config)
    encoded = features.encode(example("Qq Zz Ww", name="Zz Qq Zz"), config)
    size = features.vocabulary_size
    assert encoded.ids[1:] == [size + 1, size + 2, size + 1]
    assert encoded.targets == [[size + 2, size + 1, UNKNOWN, END]]
    assert features.unknown_rate([encoded], copying=True) == 1 / 4
    assert features.unknown_rate([encoded], copying=False) == 3 / 4


def test_field_order_and_case_do_not_matter():
    features = learn_features(CAFES, Data())
    one = features.encode(example("x", name="A", food="Thai"), Data())
    np.testing.assert_equal(one, features.encode(example("x", FOOD="Thai", Name="A"), Data()))


def test_a_row_may_only_say_placeholders_that_it_can_fill():
    features = learn_features(CAFES, Data())
    rows = [features.encode(e, Data()) for e in (example("x", name="A"), example("x", food="Thai"))]
    assert features.allowed(rows, 2)[:, rows[0].ids[1]].tolist() == [True, False]


@pytest.mark.parametrize("side", ["source", "target"])
def test_long_input_is_refused_not_cut(side):
    features, limits = learn_features(CAFES, Data()), Data(**{f"max_{side}_tokens": 3})
    with pytest.raises(D2TError, match=rf"menu.csv, line 7: .* data.max_{side}_tokens=3"):
        features.encode(example("a b c d", food="a b c d"), limits)


def test_a_base_vocabulary_keeps_its_ids():
    base = learn_features(CAFES, Data())
    more = [example("Open late", hours="late")] * 3
    grown = learn_features(more, Data(), base)
    assert grown.tokens[: len(base.tokens)] == base.tokens
    assert "late" in grown.tokens
    assert grown.fields == (*base.fields, "hours")
