import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.data import synthetic
from d2tjax.data.tokenisers import (
    GLUE,
    RESERVED,
    Characters,
    Subwords,
    Words,
    learn_subwords,
    symbol,
    tidy,
)

TOKENISERS = {
    "word": Words(),
    "character": Characters(),
    "subword": Subwords(learn_subwords((row["text"] for row in synthetic.rows(200)), 120)),
}
PARTS = [*"aB1 .,-'(£\n北京，é\u0301▁😀", "cheap", symbol("value customer rating")]
TEXTS = st.lists(st.sampled_from(PARTS)).map("".join) | st.text().filter(
    lambda t: not RESERVED.search(t)
)


@pytest.mark.parametrize("name", TOKENISERS)
@given(TEXTS)
def test_joining_undoes_splitting(name, text):
    tokeniser = TOKENISERS[name]
    assert tokeniser.join(tokeniser.split(text)) == tidy(text)


@pytest.mark.parametrize("name", TOKENISERS)
@pytest.mark.parametrize(
    "text",
    [
        "It's family-friendly, £20-25 (3.5/5) at \"McDonald's\".",
        "北京烤鸭很好吃，评分5星。 Near 北京 大学 today",
        "नमस्ते दुनिया, ¿qué tal? 1,200.50 € at 10:30\nA new line",
    ],
)
def test_text_keeps_its_case_and_spacing(name, text):
    assert TOKENISERS[name].join(TOKENISERS[name].split(text)) == text


def test_a_word_is_the_same_token_wherever_it_stands():
    for text in ("Aroma", "(Aroma)", "at Aroma's.", "non-Aroma"):
        assert "Aroma" in Words().split(text)
    assert Words().split("£3.50, 北京") == [f"£{GLUE}", "3.50", f"{GLUE},", "北", "京"]


def test_subwords_cut_only_rare_words():
    assert TOKENISERS["subword"].split("food") == ["food"]
    assert len(TOKENISERS["subword"].split("foodstuffs")) > 1
