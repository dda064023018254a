import json

import pytest

from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data.example import Record, Source
from d2tjax.data.features import Features
from d2tjax.data.files import read_mappings
from d2tjax.data.findings import Inspector
from d2tjax.data.learning import learn_features
from d2tjax.data.uses import Gain, Use, Wording, with_needs

ROWS = [
    {
        "who": f"w{n}",
        "year": str(1900 + n % 50),
        "cure": ("none", "rest", "tea", "salt")[n % 4],
        "text": f"w{n} sings 24/7"
        + f" since {1900 + n % 50}" * (n % 3 == 0)
        + f" with {('', 'rest', 'tea', 'salt')[n % 4]}",
    }
    for n in range(200)
]
EXAMPLES = read_mappings(ROWS, Data(), targets=True)


def uses(**settings):
    return {use.field: use[1:3] for use in learn_features(EXAMPLES, Data(**settings)).uses}


def test_a_value_that_goes_unsaid_keeps_its_field_from_being_forced():
    assert uses() == {"who": (True, "required"), "year": (True, "optional"), "cure": (False, None)}


def test_the_user_has_the_last_word():
    changed = uses(mandatory="YEAR", optional="who,cure", verbatim="cure")
    assert changed == {
        "who": (True, "optional"),
        "year": (True, "required"),
        "cure": (True, "optional"),
    }
    with pytest.raises(D2TError, match="did you mean year"):
        uses(unused="yaer")
    with pytest.raises(D2TError, match=r"both data\.mandatory and data\.unused"):
        uses(mandatory="year", unused="year")


def test_a_number_may_be_said_only_by_a_row_that_has_it_unless_texts_use_it_freely():
    features = learn_features(EXAMPLES, Data())
    (allowed,) = features.allowed([features.encode(EXAMPLES[3], Data())], 1, check=True)
    assert [allowed[features.token_ids[word]] for word in ("1903", "1906", "24", "sings")] == [
        1,
        0,
        1,
        1,
    ]


def test_a_form_of_value_that_texts_respell_is_not_forced():
    rows = [{"fact": f"word{n}", "text": f"It is word{n}."} for n in range(80)]
    rows += [{"fact": f"2020-03-{n}", "text": f"On March {n}."} for n in range(10, 22)]
    features = learn_features(read_mappings(rows, Data(), targets=True), Data())
    wanted = {"2021-01-01": False, "Zoë & Co": True, "word7": True}
    assert {v: features.inspector.must_quote(Record("fact", v)) for v in wanted} == wanted


@pytest.mark.parametrize(
    ("chef", "text", "missing"),
    [
        ("Ana de Armas", "w1 is run by Ana de Armas.", []),
        ("Ana de Armas", "w1 is open.", []),
        ("Ana de Armas", "w1 is run by Ana de Leon.", ["chef"]),
        ("王小明", "w1 is run by 王小.", ["chef"]),
        ("w1 Jones", "w1 is open.", []),
        ("Jo", "w1 opened in 1950.", []),
    ],
)
def test_an_optional_value_must_be_whole_where_training_texts_give_it_whole(chef, text, missing):
    rows = [
        {"who": f"w{n}", "chef": f"Jo Nr{n}", "day": f"{1900 + n}-03-01"}
        | {"text": f"w{n}" + f" by Jo Nr{n}" * (n % 2) + f" {1900 + n}" + "-03-01" * (n % 3 == 0)}
        for n in range(90)
    ]
    features = learn_features(read_mappings(rows, Data(), targets=True), Data())
    (example,) = read_mappings([{"who": "w1", "chef": chef, "day": "1950-03-01"}], Data())
    assert features.inspector(example.source, text, {}).missing == missing


def test_uses_that_were_saved_without_their_whole_forms_open():
    saved = json.loads(json.dumps(learn_features(EXAMPLES, Data()).to_json()))
    saved["uses"] = [use[:5] for use in saved["uses"]]
    assert [use.whole for use in Features.from_json(saved).uses] == [(), (), ()]


@pytest.mark.parametrize(("chances", "missing"), [((0.9, 0.05), []), ((0.55, 0.45), ["kids"])])
def test_a_text_that_suits_both_values_states_neither(chances, missing):
    inspector = Inspector([Use("kids", False, "required", ("yes", "no"))], Wording((), ()))
    readings = {"kids": dict(zip(("yes", "no"), chances, strict=True))}
    assert inspector(Source((Record("kids", "yes"),)), "a pub", readings).missing == missing


def test_a_few_held_out_texts_never_make_a_field_unused():
    gains = {"few": Gain(-0.1, 9), "many": Gain(-0.1, 90), "clear": Gain(0.8, 9)}
    uses = with_needs([Use(field, False, None) for field in gains], gains)
    assert [use.need for use in uses] == ["optional", "unused", "required"]
