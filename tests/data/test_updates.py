from d2tjax.config.schema import Data
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.learning import learn_features
from d2tjax.data.updates import make_updates


def example(text, **record):
    return Example(Source(tuple(Record(*item) for item in record.items())), (text,))


def drafts_for(text, examples):
    features = learn_features(examples, Data(delexicalise="name"))
    updates = make_updates(examples, examples, features, seed=0)
    assert updates == make_updates(examples, examples, features, seed=0)
    return {each.source.draft for each in updates if each.references == (text,)}


def test_a_draft_quotes_another_value_of_the_same_field():
    examples = [
        example("Ola has Thai food. Go to Ola.", name="Ola", food="Thai"),
        example("For Greek dishes, try Bo.", name="Bo", food="Greek"),
    ]
    assert drafts_for("Ola has Thai food. Go to Ola.", examples) == {
        "Bo has Thai food. Go to Bo.",
        "Ola has Greek food. Go to Ola.",
    }


def test_a_record_that_differs_in_one_field_lends_its_text_under_the_right_name():
    text = "Ola is a small and quiet place where dogs are welcome."
    examples = [
        example(text, name="Ola", dogs="1"),
        example("Bo is a small and quiet place where dogs are not welcome.", name="Bo", dogs="0"),
        example("Leave all your pets at home when you go to Bo.", name="Bo", dogs="2"),
    ]
    assert drafts_for(text, examples) == {
        "Bo is a small and quiet place where dogs are welcome.",
        "Ola is a small and quiet place where dogs are not welcome.",
    }
