"""The teacher-forced objective: a weighted sum of named terms."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from d2tjax.config.schema import Loss
from d2tjax.data.batch import END, PAD, UNKNOWN, Batch, SourceBatch
from d2tjax.layers.linear import with_precision
from d2tjax.layers.noise import chance, row_seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.seams import Params

Sums = dict[str, Float[Array, ""]]
"""Totals over a batch: `loss`, each of its terms, and `tokens`. Batches combine by adding them."""
Objective = Callable[[Params, Batch, PRNGKeyArray | None], tuple[Float[Array, ""], Sums]]
"""(params, batch, key) -> (summed loss, sums). Without a key there is no noise."""


def coverage_term(attention: Float[Array, "B T S"]) -> Float[Array, "B T"]:
    """The attention that falls where earlier steps already attended."""
    earlier = jnp.pad(jnp.cumsum(attention[:, :-1], axis=1), ((0, 0), (1, 0), (0, 0)))
    return jnp.minimum(attention, earlier).sum(-1)


def hide_words(
    source: SourceBatch,
    target: Int[Array, "B T"],
    rate: float,
    seeds: UInt32[Array, " B"],
    size: int,
) -> tuple[SourceBatch, Int[Array, "B T"]]:
    """Treat some words that the text shares with the record as outside the vocabulary.

    The model can then only copy them, which is what it must do with a name that it never saw.
    """
    ids = jnp.asarray(source.ids)
    matches = target[:, :, None] == ids[:, None, :]
    hidden = chance(rate, seeds, "hide", ids) & matches.any(1) & (ids > END)
    first_position = (ids[:, :, None] == ids[:, None, :]).argmax(-1)
    hidden_in_target = (matches & hidden[:, None]).any(-1)
    return (
        source._replace(ids=jnp.where(hidden, size + first_position, ids)),
        jnp.where(hidden_in_target, size + matches.argmax(-1), target),
    )


@dataclass(frozen=True)
class Likelihood:
    model: Seq2Seq
    config: Loss
    dtype: DTypeLike = jnp.float32
    """Of the products."""

    def __call__(
        self, params: Params, batch: Batch, key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, ""], Sums]:
        seeds = None if key is None else row_seeds(key, jnp.asarray(batch.row))
        source, target, size = batch.source, jnp.asarray(batch.target), self.model.vocabulary
        if not self.model.config.copying:
            target = jnp.where(target < size, target, UNKNOWN)
        elif seeds is not None and self.config.hide_rate:
            source, target = hide_words(source, target, self.config.hide_rate, seeds, size)
        prediction = self.model.apply(
            {"params": with_precision(params, self.dtype)}, source, target, seeds
        )
        assert isinstance(prediction, Prediction)

        log_prob, mean_log_prob = prediction.target_log_probs(target)
        smoothing = self.config.label_smoothing
        weighted = {
            "nll": (1 - smoothing, -log_prob),
            "smoothing": (smoothing, -mean_log_prob),
            "coverage": (self.config.coverage, coverage_term(prediction.attention)),
        }
        is_real = target != PAD
        sums = {
            name: term.sum(where=is_real) for name, (weight, term) in weighted.items() if weight
        }
        loss = jnp.asarray(sum(weighted[name][0] * total for name, total in sums.items()))
        return loss, {"loss": loss, **sums, "tokens": is_real.sum(dtype=jnp.float32)}
