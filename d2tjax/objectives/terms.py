"""What every objective is: a weighted sum of named terms."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from d2tjax.data.batch import Batch
from d2tjax.seams import Params

Sums = dict[str, Float[Array, ""]]
"""Totals over a batch: `loss`, each of its terms, and `tokens`. Batches combine by adding them."""
Objective = Callable[[Params, Batch, PRNGKeyArray | None], tuple[Float[Array, ""], Sums]]
"""(params, batch, key) -> (summed loss, sums). Without a key there is no dropout."""


class Term(NamedTuple):
    weight: float
    values: Float[Array, "B N"]
    counted: Bool[Array, "B N"]


def weighted_sum(
    terms: Mapping[str, Term], is_token: Bool[Array, "B T"]
) -> tuple[Float[Array, ""], Sums]:
    sums = {
        name: term.values.sum(where=term.counted) for name, term in terms.items() if term.weight
    }
    loss = jnp.asarray(sum(terms[name].weight * total for name, total in sums.items()))
    return loss, {"loss": loss, **sums, "tokens": is_token.sum(dtype=jnp.float32)}
