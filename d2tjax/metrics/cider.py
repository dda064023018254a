"""CIDEr-D, which the E2E challenge reports as CIDEr."""

import numpy as np

from d2tjax.metrics import tokens
from d2tjax.metrics.base import Averaged, References, Statistics, Texts, ratio
from d2tjax.metrics.ngrams import Ngrams, Values, intersect

_ORDERS = range(1, 5)
_SIGMA = 6


class Cider(Averaged):
    names = ("cider",)

    def __init__(self, references: References) -> None:
        self._references = references
        self._words = tokens.CHINESE if references.is_chinese else tokens.TREEBANK
        self.signature = f"{self._words.name}|cider-d|as:e2e"
        theirs = references.ngrams(self._words)
        # For each order: the n-grams, and the number of inputs whose references have each.
        self._spread = {}
        for n in _ORDERS:
            counts = theirs.counts(n)
            grams = theirs.hashes(n)[counts.position[counts.first]]
            self._spread[n] = np.unique(grams, return_counts=True)
        self._weights = {n: self._weigh(theirs, n) for n in _ORDERS}

    def statistics(self, outputs: Texts) -> Statistics:
        references = self._references
        own, theirs = (each.ngrams(self._words) for each in (outputs, references))
        similarity = np.zeros(len(theirs.texts))
        for n in _ORDERS:
            rarity, norms = self._weights[n]
            products = theirs.shared(n, own) * theirs.counts(n).times * rarity**2
            own_norms = self._weigh(own, n)[1][references.inputs]
            similarity += ratio(theirs.sum_by_text(n, products), norms * own_norms)
        excess = own.totals(2)[references.inputs] - theirs.totals(2)
        similarity *= np.exp(-(excess**2) / (2 * _SIGMA**2)) / len(_ORDERS)
        return 10 * (references.sum_by_input(similarity) / references.sizes)[:, None]

    def _weigh(self, ngrams: Ngrams, order: int) -> tuple[Values, Values]:
        """The inverse document frequency of each entry, and the norm of each text's vector."""
        counts, (known, spread) = ngrams.counts(order), self._spread[order]
        grams, gram_of = np.unique(ngrams.hashes(order)[counts.position], return_inverse=True)
        inputs = np.ones(len(grams))
        here, there = intersect(grams, known)
        inputs[here] = spread[there]
        rarity = np.log(len(self._references.sizes) / inputs)[gram_of]
        return rarity, np.sqrt(ngrams.sum_by_text(order, (counts.times * rarity) ** 2))
