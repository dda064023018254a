"""Pre-norm Transformer blocks. Q is the number of queries and N the number of keys."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config.parts import Blocks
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
    """Where a step writes to the caches, and what it reads."""

    chosen: Int[Array, "B Q"]
    readable: Bool[Array, "B Q slots"]
    bias: Bias
    highest: Int[Array, ""]
    """The last slot that any query reads."""


def head_size(config: Blocks, width: int) -> int:
    return config.head_size or width // config.heads


def norm_of(config: Blocks) -> nn.Module:
    return nn.LayerNorm() if config.norm == "layer" else nn.RMSNorm()


def _thin_product(x: Array, right: Array, transposed: bool = False) -> Array:
    """Of single rows. As a sum it reads a slice of `right` in place, which a product would copy."""
    if transposed:
        return (x * right).sum(-1)[..., None, :]
    return (x.mT * right).sum(-2, keepdims=True)


def attend(
    query: Heads,
    keys: Heads,
    values: Heads,
    mask: Bool[Array, "#B #Q N"],
    bias: Bias = None,
    multiply: Callable[..., Array] = product,
) -> tuple[Heads, Float[Array, "B H Q N"]]:
    scores = multiply(query, keys, True) * query.shape[-1] ** -0.5
    weights = masked_softmax(scores if bias is None else scores + bias, mask[:, None])
    return multiply(weights, values), weights


def _attend_cache(query: Heads, cache: Cache, slots: Slots) -> Heads:
    """Attend within the smallest window that holds the slots in use: most texts are short."""
    heads, multiply = query.shape[1], _thin_product if query.shape[2] == 1 else product

    def within(size: int) -> Heads:
        mask, bias = jax.tree.map(lambda x: x[..., :size], (slots.readable, slots.bias))
        keys, values = cache[:, :heads, :size], cache[:, heads:, :size]
        return attend(query, keys, values, mask, bias, multiply)[0]

    return in_window(within, slots.highest + 1, _WINDOWS, cache.shape[2])


class Block(nn.Module):
    """Self-attention, attention over a memory where it is called for, and a feed-forward layer."""

    config: Blocks
    width: int
    dropout: float

    def setup(self) -> None:
        config, linear = self.config, functools.partial(Linear, bias=self.config.bias)
        inner, is_gated = config.heads * head_size(config, self.width), config.activation != "relu"
        self.self_input = linear(inner, parts=3)
        self.self_output = linear(self.width)
        self.memory_query = linear(inner)
        self.memory_input = Linear(inner, bias=False, parts=2)
        self.memory_output = linear(self.width)
        self.expand = linear(config.feed_forward, parts=1 + is_gated)
        self.contract = linear(self.width)
        self.norms = [norm_of(config) for _ in range(3)]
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
        self, x: Float[Array, "B Q D"], cache: Cache, slots: Slots
    ) -> tuple[Float[Array, "B Q D"], Cache]:
        """`attend_self` for a search: x joins the cache, and reads the slots that it may."""
        projected = self._split_heads(self.self_input(self.norms[0](x)))
        query, new = jnp.split(projected, [self.config.heads], axis=1)
        rows, heads = np.ogrid[: len(cache), : cache.shape[1], :1][:2]
        cache = cache.at[rows, heads, slots.chosen[:, None]].set(
            new, unique_indices=True, mode="promise_in_bounds", wrap_negative_indices=False
        )
        mixed = _attend_cache(query, cache, slots)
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
        hidden = self.expand(self.norms[2](x))
        if self.config.activation == "relu":
            hidden = jax.nn.relu(hidden)
        else:
            gate, value = jnp.split(hidden, 2, axis=-1)
            hidden = jax.nn.gelu(gate, approximate=True) * value
        return x + self.dropouts[2](self.contract(hidden), seeds)

    def _split_heads(self, x: Float[Array, "B N D"]) -> Heads:
        return x.reshape(*x.shape[:2], -1, head_size(self.config, self.width)).swapaxes(1, 2)

    def _merge_heads(self, x: Heads) -> Float[Array, "B N D"]:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)
