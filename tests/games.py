"""Made-up basketball games in RotoWire's layout."""

import random

_TEAMS = [("Ashby", "Otters"), ("Port Elm", "Kites"), ("Dunmore", "Rams"), ("Calder", "Foxes")]
_FIRST = ["Al", "Bo", "Cy", "Di", "Ed", "Flo"]
_SECOND = ["Marsh", "Quill", "Voss", "Yarrow", "Zeal", "Ives"]


def game(seed):
    generator = random.Random(seed)
    lines = [
        {"TEAM-CITY": city, "TEAM-NAME": name, "TEAM-PTS": str(generator.randint(*points))}
        for (city, name), points in zip(
            generator.sample(_TEAMS, 2), [(100, 109), (80, 89)], strict=True
        )
    ]
    names = zip(generator.sample(_FIRST, 4), generator.sample(_SECOND, 4), strict=True)
    players = [
        {
            "FIRST_NAME": first,
            "SECOND_NAME": second,
            "PLAYER_NAME": f"{first} {second}",
            "TEAM_CITY": lines[number < 2]["TEAM-CITY"],
            "PTS": "N/A" if number == 3 else str(generator.randint(15, 30)),
            "REB": "N/A" if number == 3 else str(generator.randint(2, 14)),
        }
        for number, (first, second) in enumerate(names)
    ]
    home, away = ("{TEAM-CITY} {TEAM-NAME}".format_map(line) for line in lines)
    sentences = [f"The {home} beat the {away} {lines[0]['TEAM-PTS']} - {lines[1]['TEAM-PTS']} ."]
    line = "{PLAYER_NAME} finished with {PTS} points and {REB} rebounds ."
    sentences += map(line.format_map, players[:3])
    return {
        "home_line": lines[0],
        "vis_line": lines[1],
        "box_score": {key: {str(n): p[key] for n, p in enumerate(players)} for key in players[0]},
        "summary": " ".join(sentences).split(),
    }
