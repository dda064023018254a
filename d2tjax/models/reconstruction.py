"""Recover records from blocks of a decoder's states (Wiseman, Shieber and Rush 2017)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from d2tjax.layers.linear import Linear
from d2tjax.layers.pooling import Convolutions, masked_max
from d2tjax.models.parts import TableSizes

_BLOCK, _SHORTEST_BLOCK = 100, 5
_GUESSES, _WIDTHS = 3, (3, 5)


class Guesses(NamedTuple):
    """Log-probabilities of the parts of K records, for each block of a text."""

    entity: Float[Array, "B blocks K V"]
    field: Float[Array, "B blocks K fields"]
    value: Float[Array, "B blocks K V"]
    counted: Bool[Array, "B blocks"]


class Reconstructor(nn.Module):
    size: int
    table: TableSizes

    @nn.compact
    def __call__(self, hidden: Float[Array, "B T D"], mask: Bool[Array, "B T"]) -> Guesses:
        rows, length = mask.shape
        block = min(_BLOCK, length)
        padding = [(0, 0), (0, -length % block), (0, 0)]
        hidden = jnp.pad(hidden, padding).reshape(-1, block, hidden.shape[-1])
        mask = jnp.pad(mask, padding[:2]).reshape(-1, block)
        pooled = masked_max(Convolutions(_WIDTHS, self.size)(hidden, mask), mask)
        parts = jax.nn.relu(Linear(_GUESSES * 3 * self.size, name="guesses")(pooled))
        parts = parts.reshape(rows, -1, _GUESSES, 3, self.size)
        sizes = {"entity": self.table.words, "field": self.table.fields, "value": self.table.words}
        entity, field, value = (
            jax.nn.log_softmax(Linear(size, name=name)(parts[..., index, :]))
            for index, (name, size) in enumerate(sizes.items())
        )
        return Guesses(entity, field, value, (mask.sum(-1) >= _SHORTEST_BLOCK).reshape(rows, -1))
