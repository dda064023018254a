"""PARENT (Dhingra et al. 2019), with word overlap as the model of entailment."""

from collections.abc import Sequence

import numpy as np

from d2tjax.metrics.base import Averaged, References, Statistics, Texts, f_score, ratio
from d2tjax.metrics.ngrams import Ngrams, Tokens, Values
from d2tjax.metrics.rouge import common_lengths

_ORDERS = range(1, 5)
# Takes the place of a zero, which would wipe out a geometric mean.
_FLOOR = 1e-5


class Parent(Averaged):
    names = ("parent", "parent_precision", "parent_recall")

    def __init__(self, references: References) -> None:
        self._references, words = references, references.words
        sources, weight = references.sources("parent"), references.convention.table_weight
        self.signature = f"{words.name}|lambda:{'heuristic' if weight is None else weight}"
        self._values = [
            [tokens for _, value, *_ in source.records if (tokens := words.split(value))]
            for source in sources
        ]
        self._table_words = [
            {
                word
                for _, value, *_ in source.records + source.context
                for word in words.split(value)
            }
            for source in sources
        ]
        theirs = references.ngrams(words)
        self._entailed = self._entailment(theirs)
        self._table_weight = 1 - self._table_recall(theirs) if weight is None else weight

    def statistics(self, outputs: Texts) -> Statistics:
        """Those of each input's best reference."""
        references, inputs = self._references, self._references.inputs
        own, theirs = (each.ngrams(references.words) for each in (outputs, references))
        precisions, recalls = [], []
        for n, entailed, own_entailed in zip(
            _ORDERS, self._entailed, self._entailment(own), strict=True
        ):
            shared = theirs.shared(n, own)
            by_table = own.sum_by_text(n, own.counts(n).times * own_entailed)[inputs]
            by_reference = theirs.sum_by_text(n, shared * (1 - entailed))
            precisions.append(ratio(by_table + by_reference, own.totals(n)[inputs]))
            wanted = theirs.sum_by_text(n, theirs.counts(n).times * entailed)
            recalls.append(ratio(theirs.sum_by_text(n, shared * entailed), wanted, otherwise=1))
        precision, weight = _geometric_mean(precisions), self._table_weight
        recall = _floored(_geometric_mean(recalls)) ** (1 - weight)
        recall *= _floored(self._table_recall(own))[inputs] ** weight
        f1 = f_score(precision, recall)
        return 100 * np.stack([f1, precision, recall], 1)[references.best(f1)]

    def _entailment(self, ngrams: Ngrams) -> list[Values]:
        """For each order and entry, the share of its words that the table has."""
        pairs = zip(ngrams.texts, ngrams.groups, strict=True)
        before = np.cumsum(
            [0, *(word in self._table_words[at] for text, at in pairs for word in text)]
        )
        starts = {n: ngrams.counts(n).position for n in _ORDERS}
        return [(before[at + n] - before[at]) / n for n, at in starts.items()]

    def _table_recall(self, ngrams: Ngrams) -> Values:
        """For each text, the mean share of a value that it has, in order."""
        pairs = zip(ngrams.texts, ngrams.groups, strict=True)
        return np.array([_mentioned(self._values[at], text) for text, at in pairs])


def _mentioned(values: Sequence[Tokens], text: Tokens) -> float:
    shares = common_lengths(values, [text] * len(values)) / [len(value) for value in values]
    return shares.sum() / max(len(values), 1)


def _floored(values: Values) -> Values:
    return np.where(values == 0, _FLOOR, values)


def _geometric_mean(by_order: list[Values]) -> Values:
    first, *higher = by_order
    return np.prod([first, *map(_floored, higher)], 0) ** (1 / len(by_order))
