"""chrF, equal to sacreBLEU's default, which takes seconds on a corpus with many references."""

import numpy as np
from jaxtyping import Float

from d2tjax.metrics.base import References, Scores, Statistics, Summed, Texts, f_score, ratio
from d2tjax.metrics.ngrams import Values
from d2tjax.metrics.tokens import CHARACTERS

_ORDERS = range(1, 7)
_BETA = 2


class Chrf(Summed):
    signature = f"{CHARACTERS.name}|nc:6|nw:0|beta:{_BETA}|as:sacrebleu"

    def __init__(self, references: References) -> None:
        self._references = references

    def statistics(self, outputs: Texts) -> Statistics:
        """Those of each input's best reference."""
        references = self._references
        own, theirs = (each.ngrams(CHARACTERS) for each in (outputs, references))
        wanted = np.stack([theirs.totals(n) for n in _ORDERS], 1)
        given = np.stack([own.totals(n) for n in _ORDERS], 1)[references.inputs] * (wanted > 0)
        matched = np.stack([theirs.sum_by_text(n, theirs.shared(n, own)) for n in _ORDERS], 1)
        counts = np.hstack([given, wanted, matched])
        return counts[references.best(_chrf(counts))]

    def of_sums(self, sums: Values, inputs: int) -> Scores:
        return {"chrf": float(_chrf(sums))}


def _chrf(counts: Float[np.ndarray, "... 18"]) -> Float[np.ndarray, "..."]:
    given, wanted, matched = np.split(counts, 3, -1)
    orders = ((given > 0) & (wanted > 0)).sum(-1)
    precision, recall = (ratio(ratio(matched, total).sum(-1), orders) for total in (given, wanted))
    return 100 * f_score(precision, recall, _BETA)
