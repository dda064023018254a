"""The Transformer encoder and decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config.schema import Blocks
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.pooling import masked_mean
from d2tjax.layers.transformer import Bias, Block, Slots, sinusoids
from d2tjax.models.parts import Decoder, Encoder, Part, Readout
from d2tjax.seams import Memories, Memory, State


class _Stack(Part):
    config: Blocks

    def setup(self) -> None:
        self.blocks = [
            Block(self.config, self.width, self.dropout) for _ in range(self.config.layers)
        ]
        self.input_dropout = Dropout(self.dropout)
        self.norm = nn.LayerNorm()


class TransformerEncoder(_Stack, Encoder):
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids = jnp.asarray(source.ids)
        mask = ids != PAD
        x = self.input_dropout(self._placed(x, source), seeds)
        for layer, block in enumerate(self.blocks):
            x = block.attend_self(x, mask[:, None], seeds, self._bias(layer, source))
            x = block.feed_forward(x, seeds)
        x = self.norm(x)
        return (Memory(x, mask, ids, masked_mean(x, mask)),)

    def _placed(self, x: Float[Array, "B S D"], source: SourceBatch) -> Float[Array, "B S D"]:
        return x + sinusoids(x.shape[1], self.width)

    def _bias(self, layer: int, source: SourceBatch) -> Bias:
        return None


class TransformerDecoder(_Stack, Decoder):
    """In a search, the hypotheses of a row share one cache, which is never reordered.

    Each hypothesis owns only a mask of the slots that its ancestors wrote. A slot in no mask is
    used again, so the slots in use stay few and low.
    """

    def prepare(self, memories: Memories) -> Memories:
        (memory,) = memories
        keys = [block.project_memory(memory.states) for block in self.blocks]
        return (memory._replace(keys=keys),)

    def __call__(self, memories: Memories, x: Float[Array, "B T D"], seeds: Seeds) -> Readout:
        *_, last = self.read(memories, x, jnp.tri(x.shape[1], dtype=bool)[None], seeds)
        return last._replace(hidden=self.norm(last.hidden))

    def read(
        self,
        memories: Memories,
        x: Float[Array, "B*K T D"],
        mask: Bool[Array, "#B*K #T T"],
        seeds: Seeds,
        layers: int | None = None,
    ) -> list[Readout]:
        """What each of the first `layers` makes of K texts for each row, as B x K*T, not normed."""
        (memory,) = memories
        texts, rows = x.shape, len(memory.mask)
        text_seeds = None if seeds is None else seeds.repeat(len(x) // rows)
        x, readouts = self.input_dropout(x + sinusoids(x.shape[1], self.width), text_seeds), []
        for block, keys in zip(self.blocks[:layers], memory.keys, strict=False):
            x = block.attend_self(x.reshape(texts), mask, text_seeds).reshape(rows, -1, self.width)
            x, weights = block.attend_memory(x, keys, memory.mask, seeds)
            x = block.feed_forward(x, seeds)
            readouts.append(Readout(x, weights.mean(1)))
        return readouts

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        rows, slots, heads = len(memories[0].mask), hypotheses * steps, self.config.heads
        empty = jnp.zeros((rows, 2 * heads, slots, self.width // heads))
        return State(jnp.zeros((rows, hypotheses, slots), bool), [empty] * len(self.blocks))

    def step(
        self, memories: Memories, state: State, x: Float[Array, "B K D"], position: Int[Array, " B"]
    ) -> tuple[Readout, State]:
        (memory,) = memories
        numbers = jnp.arange(state.own.shape[-1])
        _, free = jax.lax.top_k(jnp.where(state.own.any(1), -jnp.inf, -numbers), x.shape[1])
        ancestors = state.own | (numbers == free[..., None])
        slots = Slots(free, jnp.where(ancestors, numbers, 0).max())

        x += sinusoids(len(numbers) // x.shape[1], self.width).take(position, 0, mode="clip")[
            :, None
        ]
        caches = []
        for block, keys, cache in zip(self.blocks, memory.keys, state.shared, strict=True):
            x, cache = block.attend_past(x, ancestors, cache, slots)
            x, weights = block.attend_memory(x, keys, memory.mask, None)
            x = block.feed_forward(x, None)
            caches.append(cache)
        return Readout(self.norm(x), weights.mean(1)), State(ancestors, caches)
