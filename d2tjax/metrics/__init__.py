"""Text in, numbers out."""

from d2tjax.metrics.scorer import METRICS, Scorer, score

__all__ = ["METRICS", "Scorer", "score"]
