"""Embeddings of words, and of a token's place in its table."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.data.batch import MAX_POSITION, UNKNOWN, SourceBatch


class WordEmbedding(nn.Module):
    """Shared by source and target. Its vectors start with unit variance."""

    vocabulary: int
    width: int

    def setup(self) -> None:
        # Stored as the output layer multiplies by it, so that a tied search transposes nothing.
        init = nn.initializers.normal(self.width**-0.5)
        self.table = self.param("table", init, (self.width, self.vocabulary))

    def __call__(self, ids: Int[Array, "..."]) -> Float[Array, "... D"]:
        known = jnp.where(ids < self.vocabulary, ids, UNKNOWN)
        return self.table.T[known] * self.width**0.5


class TableEmbedding(nn.Module):
    """The field of a source token, and its position in the cell."""

    fields: int
    width: int

    @nn.compact
    def __call__(self, source: SourceBatch) -> Float[Array, "B S D"]:
        init = nn.initializers.normal(self.width**-0.5)
        field = nn.Embed(self.fields, self.width, embedding_init=init, name="field")
        position = nn.Embed(MAX_POSITION + 1, self.width, embedding_init=init, name="position")
        return (field(source.fields) + position(source.positions)) * (self.width / 2) ** 0.5
