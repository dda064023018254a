"""Pre-norm Transformer blocks. Q is the number of queries and N the number of keys."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config.schema import Transformer
from d2tjax.layers.attention import masked_softmax
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Dropout, Seeds


class KeyValues(NamedTuple):
    keys: Float[Array, "B H N head"]
    values: Float[Array, "B H N head"]


def sinusoids(positions: Int[Array, "..."], width: int) -> Float[Array, "... width"]:
    frequencies = np.float32(10_000.0 ** -np.linspace(0, 1, width // 2, endpoint=False))
    angles = positions[..., None] * frequencies
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


class MultiHeadAttention(nn.Module):
    width: int
    heads: int
    dtype: DTypeLike

    def setup(self) -> None:
        self.query = Linear(self.width, self.dtype)
        self.key = Linear(self.width, self.dtype, bias=False)
        self.value = Linear(self.width, self.dtype, bias=False)
        self.output = Linear(self.width, self.dtype)

    def _split_heads(self, x: Float[Array, "B N D"]) -> Float[Array, "B H N head"]:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def project(self, x: Float[Array, "B N D"]) -> KeyValues:
        return KeyValues(self._split_heads(self.key(x)), self._split_heads(self.value(x)))

    def __call__(
        self, x: Float[Array, "B Q D"], seen: KeyValues, mask: Bool[Array, "#B #Q N"]
    ) -> tuple[Float[Array, "B Q D"], Float[Array, "B H Q N"]]:
        query = self._split_heads(self.query(x) * (self.width // self.heads) ** -0.5)
        scores = product(query, seen.keys, self.dtype, transposed=True)
        weights = masked_softmax(scores, mask[:, None])
        mixed = product(weights, seen.values, self.dtype)
        return self.output(mixed.swapaxes(1, 2).reshape(x.shape)), weights


class Block(nn.Module):
    """Self-attention, attention over a memory if it is given one, and a feed-forward layer."""

    config: Transformer
    width: int
    dropout: float
    dtype: DTypeLike

    def setup(self) -> None:
        self.attention = MultiHeadAttention(self.width, self.config.heads, self.dtype)
        self.cross_attention = MultiHeadAttention(self.width, self.config.heads, self.dtype)
        self.expand = Linear(self.config.feed_forward, self.dtype)
        self.contract = Linear(self.width, self.dtype)
        self.norms = [nn.LayerNorm() for _ in range(3)]
        self.dropouts = [Dropout(self.dropout) for _ in range(3)]

    def attend_self(
        self,
        x: Float[Array, "B Q D"],
        mask: Bool[Array, "#B #Q N"],
        seeds: Seeds,
        cache: KeyValues | None = None,
        slot: Int[Array, ""] | int = 0,
    ) -> tuple[Float[Array, "B Q D"], KeyValues]:
        """With a `cache`, x's keys and values are written to it from `slot` on, and x reads it."""
        normed = self.norms[0](x)
        seen = self.attention.project(normed)
        if cache is not None:
            seen = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, slot, 2), cache, seen
            )
        return x + self.dropouts[0](self.attention(normed, seen, mask)[0], seeds), seen

    def attend_memory(
        self, x: Float[Array, "B Q D"], memory: KeyValues, mask: Bool[Array, "B S"], seeds: Seeds
    ) -> tuple[Float[Array, "B Q D"], Float[Array, "B H Q S"]]:
        mixed, weights = self.cross_attention(self.norms[1](x), memory, mask[:, None])
        return x + self.dropouts[1](mixed, seeds), weights

    def feed_forward(self, x: Float[Array, "B Q D"], seeds: Seeds) -> Float[Array, "B Q D"]:
        hidden = jax.nn.relu(self.expand(self.norms[2](x)))
        return x + self.dropouts[2](self.contract(hidden), seeds)
