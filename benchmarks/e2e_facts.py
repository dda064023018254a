"""Where a text states an E2E value. Strict: a near synonym, such as cheap for under £20, fails."""

import re
from collections.abc import Mapping

_FAMILY = r"(?:family|kids?|child(?:ren)?)[- ]friendly"
_NEGATION = r"(?:not|non|no|n't)[- ](?:an? )?"
_NAMES = ("name", "near")


def _pattern(field: str, value: str) -> str:
    literal = re.escape(value)
    if field == "familyFriendly":
        return _NEGATION + _FAMILY if value == "no" else _FAMILY
    if field == "customer rating" and value.isalpha():
        return rf"{literal}(?:ly)?(?= (?:customer )?rat)|(?<=rating (?:of|is) ){literal}"
    if field == "priceRange" and value == "high":
        return r"high(?:ly)?(?=[- ]price)|(?<=range (?:of|is) )high|expensive"
    if field == "priceRange" and value.isalpha():
        return rf"{literal}(?:ly)?"
    return literal.replace("centre", "cent(?:re|er)").replace("20\\-25", "20-£?25")


def without(field: str, value: str, text: str, record: Mapping[str, str]) -> str | None:
    """`text` less its statements of this value, or None if it has none."""
    # What could be mistaken for the value is hidden first, such as the Indian in a name.
    lookalikes = [re.escape(record[name]) for name in _NAMES if name in record and name != field]
    if (field, value) == ("familyFriendly", "yes"):
        lookalikes.append(_pattern(field, "no"))
    found = False

    def remove(match: re.Match[str]) -> str:
        nonlocal found
        found |= match["value"] is not None
        return "" if match["value"] else match[0]

    pattern = "|".join([*lookalikes, rf"(?P<value>{_pattern(field, value)})(?!\w)"])
    rest = re.sub(pattern, remove, text, flags=re.IGNORECASE)
    return rest if found else None


def states(field: str, value: str, text: str, record: Mapping[str, str]) -> bool:
    return without(field, value, text, record) is not None
