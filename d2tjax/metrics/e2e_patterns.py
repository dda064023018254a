"""How E2E's values are worded, in lower case.

So that figures compare with published ones, a loose wording (`pricey`, `sushi`) counts only if the
records of the cleaned corpus's training split count it.
"""

NAMES = {
    "name": [
        *("alimentum", "aromi", "bibimbap house", "blue spice", "browns cambridge", "clowns"),
        *("cocum", "cotto", "fitzbillies", "giraffe", "green man", "loch fyne", "midsummer house"),
        *(
            "strada",
            "taste of cambridge",
            "the cambridge blue",
            "the cricketers",
            "the dumpling tree",
        ),
        *("the eagle", "the golden curry", "the golden palace", "the mill", "the olive grove"),
        *(
            "the phoenix",
            "the plough",
            "the punter",
            "the rice boat",
            "the twenty two",
            "the vaults",
        ),
        *("the waterman", "the wrestlers", "travellers rest beefeater", "wildwood", "zizzi"),
    ],
    "near": [
        *("all bar one", "avalon", "burger king", "café adriatic", "café brazil", "café rouge"),
        *("café sicilia", "clare hall", "crowne plaza hotel", "express by holiday inn", "ranch"),
        *("rainbow vegetarian café", "raja indian cuisine", "the bakers", "the portland arms"),
        *("the rice boat", "the six bells", "the sorrento", "yippee noodle bar"),
    ],
}

_GUESTS = r"(?:family|families|kids?|child|children|childrens)"
_WELCOMING = (
    rf"{_GUESTS}[ -]*(?:friendly|oriented|orientated)"
    rf"|(?:for|welcomes?|welcoming|allows?|accepts?) {_GUESTS}\b(?![ -]*friendly)"
)
_NOT = r"(?:\bnot|\bnon|\bno|n't|\bisnt|\bcannot|\bnor|\bnever)"
_RATING = r"(?:(?:customer|consumer|user|service|satisfaction|star|approval)s?[ -])*(?:rat(?:ings?|ed|es?)|reviews?|reviewed|ranked|ranking|scores?|quality)"
_PRICE = r"pric(?:e|es|ed|ing)"
_FILLER = r"(?:[ -](?:is|are|of|as|it|in|at|a|an|the|on|very|quite|only|rather|fairly|pretty|about|just|range|ranges|being|that|which|by customers))*"
_POUNDS = r"(?:£ ?)?"


def _rated(words: str, number: str) -> str:
    """Such as `low customer rating`, `rated as low` and `one star`."""
    return (
        rf"\b(?:{words})(?:ly)?[ -]{_RATING}|{_RATING}{_FILLER} (?:{words}|{number})\b(?![ -]{_PRICE})"
        rf"|\b(?:{number})(?:(?:[ -]stars?)?(?:[ -]out[ -]of[ -]| of |/)(?:5|five)(?:[ -]stars?)?|(?<!of 5)(?<!of five)[ -]stars?)"
    )


def _priced(words: str) -> str:
    return rf"\b(?:{words})[ -]+{_PRICE}|prices?{_FILLER} (?:{words})\b(?![ -]{_RATING})"


PATTERNS = {
    "eatType": {
        "coffee shop": r"coffee(?:[ -]?(?:shop|house))?|caf[eé]\b",
        "pub": r"pubs?\b",
        "restaurant": r"restaurant",
    },
    "food": {
        "chinese": r"chinese",
        "english": r"english|british(?! pound)",
        "fast food": r"fast[ -]*food",
        "french": r"french",
        "indian": r"indian",
        "italian": r"italian",
        "japanese": r"japanese",
    },
    "area": {
        "city centre": r"(?:city|town)(?:'s)?[ -]cent(?:re|er)|cent(?:re|er) of (?:the )?(?:city|town|cambridge)|the cent(?:re|er)",
        "riverside": r"river",
    },
    "familyFriendly": {
        "yes": rf"{_WELCOMING}|{_GUESTS} (?:are|is) (?:welcome|allowed)",
        "no": rf"{_NOT}[ -]+(?:(?!but|and)\w+ ){{0,2}}?(?:{_WELCOMING})|\bno {_GUESTS}(?:[ -]friendly| (?:are )?allowed)?"
        rf"|{_GUESTS} (?:are|is) ?(?:not|n't) (?:welcome|allowed)|{_GUESTS}[ -]unfriendly|adults?[ -](?:only|establishment)",
    },
    "priceRange": {
        "cheap": _priced("low")
        + rf"|cheap|inexpensive|affordable|(?:less than|under) {_POUNDS}(?:20|twenty)",
        "moderate": _priced("average|averagely|reasonable")
        + rf"|moderate(?!(?:ly)? {_RATING})|mid[ -]range price|20(?: pounds)? ?(?:-|to) ?{_POUNDS}25",
        "high": _priced("high") + rf"|\bexpensive|(?:more than|over) {_POUNDS}(?:30|thirty)",
    },
    "customer rating": {
        "low": _rated("low|poor|bad", "1|one"),
        "average": _rated("average|good", "3|three"),
        "high": _rated("high|excellent|great", "5|five"),
    },
}
"""For each field, each value and the pattern of its mentions."""
