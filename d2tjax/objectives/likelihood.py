"""The teacher-forced objective: a weighted sum of named terms."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from d2tjax.config.schema import Loss
from d2tjax.data.batch import PAD, Batch
from d2tjax.layers.linear import with_precision
from d2tjax.layers.noise import row_seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.objectives.terms import Sums, Term, weighted_sum
from d2tjax.objectives.words import hide_words, word_terms
from d2tjax.seams import Params


def coverage_term(attention: Float[Array, "B T S"]) -> Float[Array, "B T"]:
    """The attention that falls where earlier steps already attended."""
    earlier = jnp.pad(jnp.cumsum(attention[:, :-1], axis=1), ((0, 0), (1, 0), (0, 0)))
    return jnp.minimum(attention, earlier).sum(-1)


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
        if self.model.config.copying and seeds is not None and self.config.hide_rate:
            source, target = hide_words(source, target, self.config.hide_rate, seeds, size)
        prediction = self.model.apply(
            {"params": with_precision(params, self.dtype)}, source, target, seeds
        )
        assert isinstance(prediction, Prediction)

        is_real = target != PAD
        terms = word_terms(prediction, target, is_real, self.config.label_smoothing)
        terms["coverage"] = Term(self.config.coverage, coverage_term(prediction.attention), is_real)
        return weighted_sum(terms, is_real)
