"""RG, CS and CO (Wiseman, Shieber and Rush 2017), from the relations that a text states."""

import functools
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from rapidfuzz.distance import OSA

from d2tjax.data.games import Game, Relation, name_key
from d2tjax.errors import D2TError
from d2tjax.metrics.base import References, Scores, Statistics, Summed, Texts, ratio
from d2tjax.metrics.ngrams import Values

NAMES = ("rg_precision", "rg_count", "cs_precision", "cs_recall", "co")


class Matcher:
    """Tells whether two relations are one fact, however they name its entity."""

    def __init__(self, games: Iterable[Game]) -> None:
        self._teams: dict[str, set[str]] = {}
        for team in (team for game in games for team in game.teams):
            for name in team.spellings:
                self._teams.setdefault(name_key(name), set()).add(team.name)

    def same(self, first: Relation, second: Relation) -> bool:
        if first[1:] != second[1:]:
            return False
        one, other = name_key(first.entity), name_key(second.entity)
        if one in self._teams or other in self._teams:
            return bool(self._teams.get(one, set()) & self._teams.get(other, set()))
        return one in other or other in one

    def distinct(self, relations: Iterable[Relation]) -> list[Relation]:
        kept: list[Relation] = []
        for relation in relations:
            if not any(self.same(relation, earlier) for earlier in kept):
                kept.append(relation)
        return kept

    def compare(self, given: Iterable[Relation], gold: Iterable[Relation]) -> list[float]:
        """The relations that match, those given, the gold ones, and how alike their orders are."""
        given, gold = self.distinct(given), self.distinct(gold)
        symbols = [
            next((at for at, wanted in enumerate(gold) if self.same(each, wanted)), -1 - number)
            for number, each in enumerate(given)
        ]
        order = OSA.normalized_similarity(symbols, list(range(len(gold))))
        return [sum(symbol >= 0 for symbol in symbols), len(given), len(gold), order]


def supported(relations: Collection[Relation], game: Game) -> int:
    return sum(field in game.fields_with(entity, number) for entity, number, field in relations)


class _Judge:
    """What the five metrics share: extraction is most of their cost."""

    def __init__(self, references: References) -> None:
        if references.extractor is None:
            raise D2TError(
                f"{', '.join(NAMES)} need extractor=RUN, a run of the recipe relation-extractor"
            )
        self._extract = references.extractor.relations
        self._games = [Game(source) for source in references.sources("rg, cs and co")]
        if not all(len(game.teams) == 2 for game in self._games):
            raise D2TError("relations are read only for box scores like RotoWire's")
        self._matcher, self._gold_texts = Matcher(self._games), references.firsts
        self.statistics = functools.lru_cache(maxsize=2)(self._statistics)

    @functools.cached_property
    def _gold(self) -> Sequence[Sequence[Relation]]:
        return self._extract(self._gold_texts, self._games)

    def _statistics(self, outputs: Texts) -> Statistics:
        found = self._extract(outputs.texts, self._games)
        return np.array(
            [
                [supported(set(own), game), len(set(own)), *self._matcher.compare(own, gold)]
                for own, gold, game in zip(found, self._gold, self._games, strict=True)
            ]
        )


class Relations(Summed):
    def __init__(self, references: References, name: str) -> None:
        self._name, self._judge = name, references.shared(_Judge)
        assert references.extractor is not None
        self.signature = f"extractor:{references.extractor.signature}"

    def statistics(self, outputs: Texts) -> Statistics:
        return self._judge.statistics(outputs)

    def of_sums(self, sums: Values, inputs: int) -> Scores:
        right, extracted, matched, given, gold, order = sums
        above = np.array([100 * right, right, 100 * matched, 100 * matched, 100 * order])
        scores = ratio(above, np.array([extracted, inputs, given, gold, inputs]))
        return {self._name: float(scores[NAMES.index(self._name)])}
