"""The terms by which an autoencoder supervises an encoder (Ma et al. 2018)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from d2tjax.config.schema import Loss
from d2tjax.models.assistant import Codes
from d2tjax.objectives.terms import Term


def code_terms(found: Codes, is_real: Bool[Array, "B T"], config: Loss) -> dict[str, Term]:
    """The distance counts for every token, so that its weight is against a token's loss."""
    distance = jnp.square(found.codes[0] - found.codes[1]).mean(-1, keepdims=True)
    is_row = is_real[:, :1]
    return {
        "distance": Term(config.distance, distance.repeat(is_real.shape[1], 1), is_real),
        "discriminator": Term(config.adversarial, _telling_apart(found.judged), is_row),
        "adversarial": Term(config.adversarial, _telling_apart(-found.fooling), is_row),
    }


def _telling_apart(logits: Float[Array, "2 B"]) -> Float[Array, "B 1"]:
    return (jax.nn.softplus(logits[0]) + jax.nn.softplus(-logits[1]))[:, None]
