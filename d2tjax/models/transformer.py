"""The Transformer encoder and decoder."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config.schema import Transformer
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.transformer import Block, KeyValues, sinusoids
from d2tjax.models.parts import Decoder, Encoder, Part, Readout
from d2tjax.seams import Memories, Memory, State


class _Stack(Part):
    config: Transformer

    def setup(self) -> None:
        self.blocks = [
            Block(self.config, self.width, self.dropout, self.dtype)
            for _ in range(self.config.layers)
        ]
        self.input_dropout = Dropout(self.dropout)
        self.norm = nn.LayerNorm()

    def _enter(
        self, x: Float[Array, "B N D"], positions: Int[Array, "..."], seeds: Seeds
    ) -> Float[Array, "B N D"]:
        return self.input_dropout(x + sinusoids(positions, self.width), seeds)


class TransformerEncoder(_Stack, Encoder):
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids = jnp.asarray(source.ids)
        mask = ids != PAD
        x = self._enter(x, jnp.arange(x.shape[1]), seeds)
        for block in self.blocks:
            x, _ = block.attend_self(x, mask[:, None], seeds)
            x = block.feed_forward(x, seeds)
        x = self.norm(x)
        summary = (x * mask[..., None]).sum(1) / jnp.maximum(mask.sum(1, keepdims=True), 1)
        return (Memory(x, mask, ids, summary),)


class TransformerDecoder(_Stack, Decoder):
    """In a search, the hypotheses of a row append to one cache, which is never reordered.

    Each hypothesis owns only a mask of the slots that its ancestors wrote.
    """

    def prepare(self, memories: Memories) -> Memories:
        (memory,) = memories
        keys = [block.cross_attention.project(memory.states) for block in self.blocks]
        return (memory._replace(keys=keys),)

    def __call__(self, memories: Memories, x: Float[Array, "B T D"], seeds: Seeds) -> Readout:
        length = x.shape[1]
        x = self._enter(x, jnp.arange(length), seeds)
        causal = jnp.tri(length, dtype=bool)[None]
        return self._layers(memories, x, causal, seeds, [None] * len(self.blocks), 0)[0]

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        rows, slots, heads = len(memories[0].mask), hypotheses * steps, self.config.heads
        empty = jnp.zeros((rows, heads, slots, self.width // heads))
        ancestors = jnp.zeros((rows, hypotheses, slots), bool)
        return State(ancestors, [KeyValues(empty, empty) for _ in self.blocks])

    def step(
        self, memories: Memories, state: State, x: Float[Array, "B K D"], position: Int[Array, ""]
    ) -> tuple[Readout, State]:
        hypotheses = x.shape[1]
        slot = position * hypotheses
        itself = jnp.broadcast_to(jnp.eye(hypotheses, dtype=bool), (len(x), hypotheses, hypotheses))
        ancestors = jax.lax.dynamic_update_slice_in_dim(state.own, itself, slot, axis=2)
        x = self._enter(x, position, None)
        readout, caches = self._layers(memories, x, ancestors, None, state.shared, slot)
        return readout, State(ancestors, caches)

    def _layers(
        self,
        memories: Memories,
        x: Float[Array, "B Q D"],
        mask: Bool[Array, "#B Q N"],
        seeds: Seeds,
        caches: Sequence[KeyValues | None],
        slot: Int[Array, ""] | int,
    ) -> tuple[Readout, list[KeyValues]]:
        (memory,) = memories
        written = []
        for block, keys, cache in zip(self.blocks, memory.keys, caches, strict=True):
            x, seen = block.attend_self(x, mask, seeds, cache, slot)
            x, weights = block.attend_memory(x, keys, memory.mask, seeds)
            x = block.feed_forward(x, seeds)
            written.append(seen)
        return Readout(self.norm(x), weights.mean(1)), written
