"""The layout of RotoWire and SBNation (Wiseman, Shieber and Rush 2017): a game and its summary."""

from collections.abc import Mapping
from typing import Any

from d2tjax.data.cells import filled, references
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.layouts.lines import expecting
from d2tjax.data.tables import Row

COLUMNS = {"box_score", "home_line", "vis_line"}
HOME, AWAY = "home", "away"
TEAM_CITY, TEAM_NAME = "TEAM-CITY", "TEAM-NAME"
FIRST_NAME, SECOND_NAME = "PLAYER-FIRST_NAME", "PLAYER-SECOND_NAME"
_NO_VALUE = "N/A"


def example(row: Row, targets: bool) -> Example:
    """Each team and player is an entity, in the group `home` or `away`."""
    with expecting("a box score", row.place):
        records = filled(_records(row.cells), row.place)
        summary = row.cells["summary"] if targets else ""
        text = summary if isinstance(summary, str) else " ".join(summary)
    source = Source(tuple(record for record in records if record.value != _NO_VALUE))
    return Example(source, references(text, "summary", row.place) if targets else ())


def _records(game: Mapping[str, Any]) -> list[Record]:
    records, sides = [], {}
    for side, line in ((HOME, game["home_line"]), (AWAY, game["vis_line"])):
        team = f"{line[TEAM_CITY]} {line[TEAM_NAME]}"
        records += [Record(field, value, team, side) for field, value in line.items()]
        sides[line[TEAM_CITY]] = side
    columns = dict(game["box_score"])
    names, cities = columns.pop("PLAYER_NAME"), columns.pop("TEAM_CITY")
    for number, name in names.items():
        if len(sides) == 2 and cities[number] in sides:
            side = sides[cities[number]]
        else:
            # Two teams of one city. The visitors come first, and teams have equally many rows.
            side = AWAY if 2 * int(number) < len(names) else HOME
        records += [
            Record(f"PLAYER-{column}", cells.get(number), str(name), side)
            for column, cells in columns.items()
        ]
    return records
