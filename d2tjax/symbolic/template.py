"""The baseline that writes by rule: a report of a box score, or any other table's cells."""

from collections.abc import Collection

from d2tjax.data.example import Source
from d2tjax.data.games import Entity, Game, is_game

_SHOTS = {"FG": "FG", "FG3": "3Pt", "FT": "FT"}


def describe(source: Source, players: int, missing: Collection[str]) -> str:
    """`missing` holds the values, in folded case, that stand for none."""
    records = tuple(each for each in source.records if each.value.casefold() not in missing)
    source = source._replace(records=records)
    if not is_game(source):
        return " ".join(record.value for record in records)
    game = Game(source)
    winner, loser = sorted(game.teams, key=lambda team: -_count(team, "TEAM-PTS"))
    scorers = [each for each in game.players if "PLAYER-PTS" in each.cells]
    scorers.sort(key=lambda player: -_count(player, "PLAYER-PTS"))
    closing = f"The {winner.name} and the {loser.name} now turn to their next games ."
    return " ".join([_result(winner, loser), *map(_line, scorers[:players]), closing])


def _count(entity: Entity, field: str) -> int:
    value = entity.cells.get(field, "")
    return int(value) if value.isdecimal() else -1


def _pair(first: str | None, second: str | None) -> str:
    return f"{first} - {second}" if first and second else ""


def _result(winner: Entity, loser: Entity) -> str:
    def named(team: Entity) -> str:
        standing = _pair(team.cells.get("TEAM-WINS"), team.cells.get("TEAM-LOSSES"))
        return f"{team.name} ( {standing} )" if standing else team.name

    won, lost = (_count(team, "TEAM-PTS") for team in (winner, loser))
    verb = "beat" if won > lost >= 0 else "played"
    score = f" {won} - {lost}" if lost >= 0 else ""
    return f"The {named(winner)} {verb} the {named(loser)}{score} ."


def _line(player: Entity) -> str:
    cells = player.cells
    shots = [
        f"{made} {label}"
        for kind, label in _SHOTS.items()
        if (made := _pair(cells.get(f"PLAYER-{kind}M"), cells.get(f"PLAYER-{kind}A")))
    ]
    parts = [f"{player.name} finished with {_counted(cells['PLAYER-PTS'], 'point')}"]
    if shots:
        parts.append(f"( {' , '.join(shots)} )")
    if "PLAYER-REB" in cells:
        parts.append(f"and {_counted(cells['PLAYER-REB'], 'rebound')}")
    return " ".join([*parts, "."])


def _counted(number: str, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != '1')}"
