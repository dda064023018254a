"""A synthetic corpus of made-up cafés, for the demo and the tests. No person wrote these texts."""

import csv
import random

from d2tjax.storage import PathLike, locate

COLUMNS = ("name", "kind", "food", "area", "price", "terrace", "text")
_SYLLABLES = ("ba", "do", "fen", "ka", "lu", "mir", "no", "pel", "ri", "sa", "tor", "vi", "zu")
_NAME_FORMS = ("{}", "{}", "The {}", "{} Corner", "{} & Co")
_KINDS = ("café", "bistro", "diner", "pub", "canteen")
_FOODS = ("Thai", "Greek", "Mexican", "Korean", "Polish", "Lebanese", "vegan")
_AREAS = {"harbour": "by the harbour", "old town": "in the old town", "station": "near the station"}
_PRICES = {"low": "Meals are cheap.", "medium": "Prices are moderate.", "high": "It is expensive."}
_TERRACES = {"yes": "You can sit outside.", "no": "There is no terrace."}
_OPENINGS = (
    "{name} is a {kind}{area} that serves {food} food.",
    "{name} is a {kind}{area} that serves {food} food.",
    "For {food} food, try {name}, a {kind}{area}.",
)


def rows(count: int, seed: int = 0) -> list[dict[str, str]]:
    """Records with their texts. The area, price and terrace are each sometimes empty."""
    generator = random.Random(seed)
    return [_row(generator) for _ in range(count)]


def write(path: PathLike, count: int, seed: int = 0) -> None:
    with locate(path).open("w") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows(count, seed))


def _row(generator: random.Random) -> dict[str, str]:
    word = "".join(generator.choices(_SYLLABLES, k=generator.randint(2, 4))).capitalize()
    row = {
        "name": generator.choice(_NAME_FORMS).format(word),
        "kind": generator.choice(_KINDS),
        "food": generator.choice(_FOODS),
        "area": generator.choice([*_AREAS, ""]),
        "price": generator.choice([*_PRICES, ""]),
        "terrace": generator.choice([*_TERRACES, ""]),
    }
    area = f" {_AREAS[row['area']]}" if row["area"] else ""
    opening = generator.choice(_OPENINGS).format_map(row | {"area": area})
    sentences = [opening, _PRICES.get(row["price"]), _TERRACES.get(row["terrace"])]
    return row | {"text": " ".join(filter(None, sentences))}
