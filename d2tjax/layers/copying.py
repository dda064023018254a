"""Pointers that are apart from the attention, and how a decoder reads back what it copied."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.layers.attention import masked_softmax
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.output import Prediction
from d2tjax.layers.pooling import masked_mean
from d2tjax.seams import IMPOSSIBLE, Memory


def joint_copy(
    logits: Float[Array, "B N V"],
    scores: Float[Array, "B N S"],
    ids: Int[Array, "B S"],
    mask: Bool[Array, "B S"],
) -> Prediction:
    """One softmax over words and source positions is a gate between a softmax over each."""
    scores = jnp.where(mask[:, None], scores, IMPOSSIBLE)
    gate = jax.nn.logsumexp(scores, -1) - jax.nn.logsumexp(logits, -1)
    return Prediction(logits, jax.nn.softmax(scores), gate, ids)


def added_copy(
    logits: Float[Array, "B N V"],
    scores: Float[Array, "B N S"],
    ids: Int[Array, "B S"],
    mask: Bool[Array, "B S"],
) -> Prediction:
    """One softmax over distinct words, each scored by its logit plus those of its positions."""
    size, scores = logits.shape[-1], jnp.where(mask[:, None], scores, 0)

    @jax.vmap
    def add(totals: Array, places: Array, values: Array) -> Array:
        return totals.at[:, places].add(values, mode="drop", wrap_negative_indices=False)

    unknown = add(jnp.zeros_like(scores), ids - size, scores)
    is_first_unknown = mask & (ids == size + jnp.arange(ids.shape[1]))
    return joint_copy(add(logits, ids, scores), unknown, ids, is_first_unknown)


class Pointer(nn.Module):
    kind: str
    size: int

    def setup(self) -> None:
        self.key = Linear(self.size)
        self.query = Linear(self.size)
        self.switch_input, self.switch_table = Linear(self.size), Linear(self.size, bias=False)
        self.switch = Linear(1)

    def keys(self, states: Float[Array, "B S D"]) -> Float[Array, "B S size"]:
        return jnp.tanh(self.key(states)) if self.kind in ("added", "copynet") else self.key(states)

    def __call__(
        self, memory: Memory, hidden: Float[Array, "B N size"], logits: Float[Array, "B N V"]
    ) -> Prediction:
        keys, ids, mask = memory.copy_keys, memory.copy_ids, memory.mask
        assert keys is not None
        if self.kind in ("added", "copynet"):
            join = added_copy if self.kind == "added" else joint_copy
            return join(logits, product(hidden, keys, True), ids, mask)
        scores = product(jnp.tanh(self.query(hidden)), keys, True)
        if self.kind == "joint":
            return joint_copy(logits, scores, ids, mask)
        table = self.switch_table(masked_mean(keys, mask))[:, None]
        switch = self.switch(jax.nn.relu(self.switch_input(hidden) + table))[..., 0]
        return Prediction(logits, masked_softmax(scores, mask[:, None]), switch, ids)


def places_of(memory: Memory, tokens: Int[Array, "B N"]) -> Bool[Array, "B N S"]:
    return (tokens[..., None] == memory.copy_ids[:, None]) & memory.mask[:, None]


def read_weights(
    scores: Float[Array, "B N S"], places: Bool[Array, "B N S"]
) -> Float[Array, "B N S"]:
    """The share of each of a word's places in its copy score (Gu et al. 2016); 0 if it has none."""
    return masked_softmax(scores, places) * places


def selective_read(memory: Memory, tokens: Int[Array, "B N"]) -> Float[Array, "B N E"]:
    """The mean echo of the places where the source has each token. It tells unknown words apart."""
    same = places_of(memory, tokens)
    assert memory.echoes is not None
    return product(same / jnp.maximum(same.sum(-1, keepdims=True), 1), memory.echoes)
