"""A metric in which no input affects another's statistics can take the inputs a part at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from d2tjax.metrics.base import References, Scores, Statistics, Summed, Texts
from d2tjax.metrics.ngrams import Values

INPUTS_AT_A_TIME = 2048


class InParts(Summed):
    """One use needs the memory of one part. From a second use on, the parts' counts are kept."""

    def __init__(self, make: Callable[[References], Summed], references: References) -> None:
        self._make, self._references, self._whole = make, references, make(references)
        self.signature, self._is_used = self._whole.signature, False
        self._kept: list[Summed] = []

    def statistics(self, outputs: Texts) -> Statistics:
        if len(outputs.texts) <= INPUTS_AT_A_TIME:
            return self._whole.statistics(outputs)
        starts = range(0, len(outputs.texts), INPUTS_AT_A_TIME)
        metrics: Iterable[Summed] = self._kept or (
            self._make(self._references.part(at, at + INPUTS_AT_A_TIME)) for at in starts
        )
        if self._is_used:
            metrics = self._kept = list(metrics)
        self._is_used = True
        parts = (outputs.texts[at : at + INPUTS_AT_A_TIME] for at in starts)
        pairs = zip(metrics, parts, strict=True)
        return np.concatenate([m.statistics(Texts(own, np.arange(len(own)))) for m, own in pairs])

    def of_sums(self, sums: Values, inputs: int) -> Scores:
        return self._whole.of_sums(sums, inputs)
