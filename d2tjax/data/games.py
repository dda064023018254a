"""A box score by its teams and players, and the names that a summary calls them by."""

import functools
from typing import NamedTuple

from d2tjax.data.example import Source
from d2tjax.data.layouts.box_scores import FIRST_NAME, SECOND_NAME, TEAM_CITY, TEAM_NAME

NICKNAMES = {
    "Sixers": "76ers",
    "Cavs": "Cavaliers",
    "Mavs": "Mavericks",
    "Wolves": "Timberwolves",
    "Blazers": "Trail Blazers",
    "Philly": "Philadelphia",
    "OKC": "Oklahoma City",
}
_CITY_SPELLINGS = {"LA": "Los Angeles", "Los Angeles": "LA"}


class Relation(NamedTuple):
    """What a text says: that an entity has a number for a field."""

    entity: str
    number: int
    field: str


class Entity(NamedTuple):
    name: str
    side: str
    cells: dict[str, str]

    @property
    def is_team(self) -> bool:
        return TEAM_NAME in self.cells

    @property
    def spellings(self) -> list[str]:
        if not self.is_team:
            parts = (self.cells.get(field, "") for field in (FIRST_NAME, SECOND_NAME))
            return list(filter(None, (self.name, " ".join(self.name.split()[:2]), *parts)))
        city, name = self.cells.get(TEAM_CITY, ""), self.cells[TEAM_NAME]
        cities = list(filter(None, (city, _CITY_SPELLINGS.get(city))))
        return [name, *cities, *(f"{each} {name}" for each in cities)]


def name_key(name: str) -> str:
    """Equal however a name is spaced and punctuated: `C.J.`, `CJ` and `C . J`."""
    return "".join(filter(str.isalnum, name))


class Game:
    def __init__(self, source: Source) -> None:
        entities: dict[tuple[str, str], Entity] = {}
        for field, value, name, side in source.records:
            entities.setdefault((name, side), Entity(name, side, {})).cells[field] = value
        self.entities = list(entities.values())
        self.teams = [entity for entity in self.entities if entity.is_team]
        self.players = [entity for entity in self.entities if not entity.is_team]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Entity]]:
        named: dict[str, list[Entity]] = {}
        for entity in self.entities:
            for key in dict.fromkeys(map(name_key, entity.spellings)):
                named.setdefault(key, []).append(entity)
        return named

    def fields_with(self, name: str, number: int) -> list[str]:
        """Those in which an entity of this name has this number."""
        entities, wanted = self._by_name.get(name_key(name), []), str(number)
        return [field for each in entities for field, own in each.cells.items() if own == wanted]


def is_game(source: Source) -> bool:
    return sum(record.field == TEAM_NAME and bool(record.group) for record in source.records) == 2
