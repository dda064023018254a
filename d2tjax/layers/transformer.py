"""Pre-norm Transformer blocks. Q is the number of queries and N the number of keys."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config.schema import Blocks
from d2tjax.layers.attention import masked_softmax
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.windows import in_window

Heads = Float[Array, "B H N head"]
KeyValues = tuple[Heads, Heads]
Bias = Float[Array, "#B H Q N"] | None
Cache = Float[Array, "B 2*H slots head"]
"""Keys, then values."""

# A step attends within the first of these numbers of slots that suffices, or else within them all.
_WINDOWS = (32, 64, 96, 128, 256, 512, 1024, 2048)


class Slots(NamedTuple):
    """Where a step writes to the caches."""

    chosen: Int[Array, "B Q"]
    highest: Int[Array, ""]
    """The last slot that any query reads."""


def sinusoids(length: int, width: int) -> Float[Array, "length width"]:
    angles = np.arange(length)[:, None] * 10_000.0 ** -np.linspace(0, 1, width // 2, endpoint=False)
    return jnp.asarray(np.hstack([np.sin(angles), np.cos(angles)]), jnp.float32)


def attend(
    query: Heads, keys: Heads, values: Heads, mask: Bool[Array, "#B #Q N"], bias: Bias = None
) -> tuple[Heads, Float[Array, "B H Q N"]]:
    scores = product(query, keys, True) * query.shape[-1] ** -0.5
    weights = masked_softmax(scores if bias is None else scores + bias, mask[:, None])
    return product(weights, values), weights


def _attend_cache(
    query: Heads, cache: Cache, mask: Bool[Array, "B Q slots"], highest: Int[Array, ""]
) -> Heads:
    """Attend within the smallest window that holds the slots in use: most texts are short."""
    heads = query.shape[1]

    def within(size: int) -> Heads:
        return attend(query, cache[:, :heads, :size], cache[:, heads:, :size], mask[..., :size])[0]

    return in_window(within, highest + 1, _WINDOWS, mask.shape[-1])


class Block(nn.Module):
    """Self-attention, attention over a memory where it is called for, and a feed-forward layer."""

    config: Blocks
    width: int
    dropout: float

    def setup(self) -> None:
        self.self_input = Linear(self.width, parts=3)
        self.self_output = Linear(self.width)
        self.memory_query = Linear(self.width)
        self.memory_input = Linear(self.width, bias=False, parts=2)
        self.memory_output = Linear(self.width)
        self.expand = Linear(self.config.feed_forward)
        self.contract = Linear(self.width)
        self.norms = [nn.LayerNorm() for _ in range(3)]
        self.dropouts = [Dropout(self.dropout) for _ in range(3)]

    def attend_self(
        self,
        x: Float[Array, "B Q D"],
        mask: Bool[Array, "#B #Q Q"],
        seeds: Seeds,
        bias: Bias = None,
    ) -> Float[Array, "B Q D"]:
        projected = jnp.split(self.self_input(self.norms[0](x)), 3, axis=-1)
        query, keys, values = map(self._split_heads, projected)
        mixed, _ = attend(query, keys, values, mask, bias)
        return x + self.dropouts[0](self.self_output(self._merge_heads(mixed)), seeds)

    def attend_past(
        self, x: Float[Array, "B Q D"], mask: Bool[Array, "B Q slots"], cache: Cache, slots: Slots
    ) -> tuple[Float[Array, "B Q D"], Cache]:
        """`attend_self` for a search: x joins the cache, and reads the slots that `mask` marks."""
        projected = jnp.split(self.self_input(self.norms[0](x)), [self.width], axis=-1)
        query, new = map(self._split_heads, projected)
        rows, heads = np.ogrid[: len(cache), : cache.shape[1], :1][:2]
        cache = cache.at[rows, heads, slots.chosen[:, None]].set(
            new, unique_indices=True, mode="promise_in_bounds", wrap_negative_indices=False
        )
        mixed = _attend_cache(query, cache, mask, slots.highest)
        return x + self.self_output(self._merge_heads(mixed)), cache

    def project_memory(self, states: Float[Array, "B S D"]) -> KeyValues:
        keys, values = jnp.split(self.memory_input(states), 2, axis=-1)
        return self._split_heads(keys), self._split_heads(values)

    def attend_memory(
        self, x: Float[Array, "B Q D"], memory: KeyValues, mask: Bool[Array, "B S"], seeds: Seeds
    ) -> tuple[Float[Array, "B Q D"], Float[Array, "B H Q S"]]:
        query = self._split_heads(self.memory_query(self.norms[1](x)))
        mixed, weights = attend(query, *memory, mask[:, None])
        return x + self.dropouts[1](self.memory_output(self._merge_heads(mixed)), seeds), weights

    def feed_forward(self, x: Float[Array, "B Q D"], seeds: Seeds) -> Float[Array, "B Q D"]:
        hidden = jax.nn.relu(self.expand(self.norms[2](x)))
        return x + self.dropouts[2](self.contract(hidden), seeds)

    def _split_heads(self, x: Float[Array, "B N D"]) -> Heads:
        return x.reshape(*x.shape[:2], -1, self.width // self.config.heads).swapaxes(1, 2)

    def _merge_heads(self, x: Heads) -> Float[Array, "B N D"]:
        return x.swapaxes(1, 2).reshape(len(x), -1, self.width)
