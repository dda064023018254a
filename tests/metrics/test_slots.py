import pytest

from d2tjax import D2TError, score

RECORD = {"name": "Aroma", "food": "Thai", "familyFriendly": "no"}


@pytest.mark.parametrize(
    ("text", "missing", "added", "wrong"),
    [
        ("Aroma, near Raja Indian Cuisine, is cheap and not kid friendly.", 0, 0, 0),
        ("Aroma isn't family-friendly. It is near Raja Indian Cuisine and under £20.", 0, 0, 0),
        ("Aroma is a cheap, family friendly pub.", 1, 1, 1),
        ("The Mill, near Raja Indian Cuisine, has high prices. No kids.", 0, 0, 2),
        ("", 4, 0, 0),
    ],
)
def test_each_kind_of_error_counts_once(text, missing, added, wrong):
    record = {
        "name": "Aroma",
        "near": "Raja Indian Cuisine",
        "priceRange": "cheap",
        "familyFriendly": "no",
    }
    result = score([text], ["text"], [record], metrics="ser")
    parts = [result[f"ser_{part}"] for part in ("missing", "added", "wrong")]
    assert parts == [25 * missing, 25 * added, 25 * wrong]
    assert result["ser"] == sum(parts)


def test_a_value_without_patterns_is_refused():
    with pytest.raises(D2TError, match=r"none for food\[Thai\]"):
        score(["text"], ["text"], [RECORD], metrics="ser")
