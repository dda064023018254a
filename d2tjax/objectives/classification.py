"""The objective of a classifier, whose target is the list of a text's labels."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from d2tjax.data.batch import FIRST_LABEL, PAD, Batch
from d2tjax.layers.linear import with_precision
from d2tjax.layers.noise import row_seeds
from d2tjax.models.classifier import Classifier
from d2tjax.objectives.terms import Sums, Term, weighted_sum
from d2tjax.seams import IMPOSSIBLE, Params


@dataclass(frozen=True)
class Classification:
    """A text states all of its slots, but only one of the relations that fit it.

    A template's one label is its merit, in per cent.
    """

    model: Classifier
    dtype: DTypeLike = jnp.float32

    def __call__(
        self, params: Params, batch: Batch, key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, ""], Sums]:
        seeds = None if key is None else row_seeds(key, jnp.asarray(batch.row))
        weights = {"params": with_precision(params, self.dtype)}
        logits = jnp.asarray(self.model.apply(weights, batch.source, None, seeds))
        target = jnp.asarray(batch.target)
        holds = (target[..., None] == FIRST_LABEL + jnp.arange(self.model.labels)).any(1)
        if self.model.config.decoder.kind == "relations":
            fitting = jnp.where(holds, jax.nn.log_softmax(logits), IMPOSSIBLE)
            losses = -jax.nn.logsumexp(fitting, -1, keepdims=True)
        elif self.model.config.decoder.kind == "relevance":
            merit = (target[:, :1] - FIRST_LABEL).clip(0) / 100
            losses = optax.sigmoid_binary_cross_entropy(logits, merit)
        else:
            losses = optax.sigmoid_binary_cross_entropy(logits, holds).sum(-1, keepdims=True)
        is_real = target[:, :1] != PAD
        return weighted_sum({"nll": Term(1.0, losses, is_real)}, is_real)
