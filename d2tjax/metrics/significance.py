"""The bootstrap over inputs: confidence intervals, and a paired test between two systems."""

from collections.abc import Iterator

import numpy as np

from d2tjax.metrics.base import Statistics, Summed
from d2tjax.metrics.ngrams import Values

RESAMPLES = 1000


def resamples(size: int) -> Iterator[Values]:
    """How often each input is drawn. Every call draws alike, which is what pairs two systems."""
    random = np.random.RandomState(0)
    for _ in range(RESAMPLES):
        yield np.bincount(random.randint(size, size=size), minlength=size).astype(float)


def resampled(metric: Summed, statistics: Statistics) -> dict[str, Values]:
    size = len(statistics)
    scores = [metric.of_sums(draws @ statistics, size) for draws in resamples(size)]
    return {name: np.array([each[name] for each in scores]) for name in scores[0]}


def interval(values: Values) -> list[float]:
    """The middle 95%."""
    return np.percentile(values, [2.5, 97.5]).tolist()


def p_value(difference: float, differences: Values) -> float:
    """The chance of so large a difference either way, if the systems were equally good."""
    extreme = np.abs(differences - differences.mean()) >= abs(difference)
    return float(extreme.sum() + 1) / (len(differences) + 1)
