import pytest
import sacrebleu

from d2tjax import D2TError, score

OUTPUTS = ["Aroma is a cheap pub near the river.", "Zizzi serves Thai food."]
REFERENCES = [
    [
        "Aroma is a cheap pub by the river.",
        "Near the river is Aroma, a cheap pub.",
        "Aroma is a pub.",
    ],
    "Zizzi serves good Thai food in town.",
]


def test_bleu_equals_the_official_scorer_with_uneven_references():
    assert score(OUTPUTS, REFERENCES)["bleu"] == pytest.approx(44.6611, abs=1e-4)
    assert score([text.upper() for text in OUTPUTS], REFERENCES)["bleu"] == pytest.approx(
        44.6611, abs=1e-4
    )


def test_chrf_equals_sacrebleu():
    references = ["Aroma is a pub.", REFERENCES[1]]
    result = score(OUTPUTS, references, metrics="chrf")
    assert result["chrf"] == sacrebleu.corpus_chrf(OUTPUTS, [references]).score
    assert list(result["signatures"]) == ["chrf"]


def test_chinese_is_scored_by_character():
    result = score(["北京烤鸭很好吃"], ["北京烤鸭很好"])
    assert 50 < result["bleu"] < 100
    assert "tok:zh" in result["signatures"]["bleu"]


def test_an_empty_output_is_scored():
    assert score([OUTPUTS[0], ""], REFERENCES)["bleu"] < score(OUTPUTS, REFERENCES)["bleu"]


@pytest.mark.parametrize(
    ("outputs", "references", "metrics", "message"),
    [
        (OUTPUTS[:1], REFERENCES, None, "1 outputs for 2 inputs"),
        (OUTPUTS, [["x"], []], None, "input 2 has no reference"),
        (OUTPUTS, REFERENCES, "blue", "did you mean bleu"),
        ([], [], None, "no references"),
    ],
)
def test_bad_arguments_are_named(outputs, references, metrics, message):
    with pytest.raises(D2TError, match=message):
        score(outputs, references, metrics=metrics)
