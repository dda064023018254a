import pytest

from d2tjax import D2TError, score
from d2tjax.config.schema import Data
from d2tjax.data.datasets import Dataset
from d2tjax.data.files import read_mappings
from d2tjax.data.games import Game, Relation
from d2tjax.metrics.relations import Matcher
from tests.games import game
from tests.helpers import corpus_folder

GAMES = [Game(each.source) for each in read_mappings(map(game, range(9)), Data())]
A, B, C = (Relation("Al Voss", number, "PLAYER-PTS") for number in range(3))


class Listed:
    """Reads texts that list their relations."""

    signature = "listed"

    def relations(self, texts, games):
        parts = [[each.split("|") for each in text.split(";") if each] for text in texts]
        return [[Relation(name, int(number), kind) for name, number, kind in own] for own in parts]


def test_swapping_two_of_three_relations_keeps_two_thirds_of_the_order():
    assert Matcher(GAMES).compare([B, A, C], [A, B, C]) == pytest.approx([3, 3, 3, 2 / 3])
    assert Matcher(GAMES).compare([A, B, A._replace(entity="Voss")], [A, C]) == [1, 2, 2, 0.5]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Ashby", "Otters", True),
        ("Port Elm Kites", "Port Elm", True),
        ("Ashby", "Kites", False),
        ("Ashby", "Ashby Voss", False),
        ("Voss", "Al Voss", True),
        ("C.J. Voss", "CJ Voss", True),
        ("Bo Voss", "Al Voss", False),
    ],
)
def test_names_agree(one, other, same):
    assert Matcher(GAMES).same(A._replace(entity=one), A._replace(entity=other)) == same


def test_scores_are_pooled_and_repeats_change_nothing():
    home = GAMES[0].teams[0]
    right, wrong = (f"{home.name}|{n}|TEAM-PTS" for n in (home.cells["TEAM-PTS"], 1))
    names = "rg_precision,rg_count,cs_precision,cs_recall,co"

    def scores(*outputs):
        result = score(outputs, [right] * 2, [game(0)] * 2, metrics=names, extractor=Listed())
        return [result[name] for name in names.split(",")]

    assert scores(f"{right};{wrong}", "") == [50, 0.5, 50, 50, 25]
    assert scores(f"{right};{wrong};{right};{wrong}", "") == [50, 0.5, 50, 50, 25]
    with pytest.raises(D2TError, match="need extractor=RUN"):
        score(["x"], ["x"], [game(0)], metrics="co")


def test_the_published_gold_tuples_match_themselves():
    text = (corpus_folder("rotowire") / "tuples" / "roto-gold-test.h5-tuples.txt").read_text()
    gold = Listed().relations(text.strip().replace("\n", ";").split(";;"), None)
    matcher = Matcher(Game(e.source) for e in Dataset(Data(source="rotowire"), False).split("test"))
    assert len(gold) > 700
    for own in gold:
        count = len(matcher.distinct(own))
        assert matcher.compare(own + own, own) == [count, count, count, 1]
        if count > 2:
            first, second, *rest = matcher.distinct(own)
            assert matcher.compare([second, first, *rest], own)[3] == pytest.approx(1 - 1 / count)
