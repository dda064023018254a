"""A feed-forward language model over the last few words (Lebret, Grangier and Auli 2016)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.config import parts
from d2tjax.layers.linear import Linear
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.models.parts import Decoder, Readout
from d2tjax.seams import Memories, Memory, State


class WindowDecoder(Decoder):
    """A word adds to the hidden layers of the next few steps, so the state is their sums so far."""

    config: parts.Window

    def setup(self) -> None:
        config = self.config
        self.from_word = Linear(config.context * config.size, bias=False)
        self.from_table = Linear(config.size, bias=False)
        self.bias = self.param("bias", nn.initializers.zeros, (config.size,))
        self.input_dropout, self.output_dropout = Dropout(self.dropout), Dropout(self.dropout)

    def prepare(self, memories: Memories) -> Memories:
        memory = memories[0]
        whole = self.from_table(memory.summary)[:, None] if self.config.whole_table else None
        return (memory._replace(keys=whole),)

    def __call__(self, memories: Memories, x: Float[Array, "B T D"], seeds: Seeds) -> Readout:
        shares, length = self._shares(self.input_dropout(x, seeds)), x.shape[1]
        total = sum(
            jnp.pad(shares[:, : length - ahead, ahead], ((0, 0), (ahead, 0), (0, 0)))
            for ahead in range(min(self.config.context, length))
        )
        return self._readout(memories[0], jnp.asarray(total), seeds)

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        config = self.config
        return State(jnp.zeros((len(memories[0].mask), hypotheses, config.context, config.size)))

    def step(
        self, memories: Memories, state: State, x: Float[Array, "B K D"], position: Int[Array, " B"]
    ) -> tuple[Readout, State]:
        sums = state.own + self._shares(x)
        later = jnp.pad(sums[:, :, 1:], ((0, 0), (0, 0), (0, 1), (0, 0)))
        return self._readout(memories[0], sums[:, :, 0], None), State(later)

    def _shares(self, x: Float[Array, "B N D"]) -> Float[Array, "B N context size"]:
        return self.from_word(x).reshape(*x.shape[:2], self.config.context, -1)

    def _readout(self, memory: Memory, total: Float[Array, "B N size"], seeds: Seeds) -> Readout:
        """It has no attention, so it reports an even one."""
        hidden = jnp.tanh(total + self.bias + (0 if memory.keys is None else memory.keys))
        even = memory.mask / jnp.maximum(memory.mask.sum(-1, keepdims=True), 1)
        return Readout(self.output_dropout(hidden, seeds), even[:, None].repeat(total.shape[1], 1))
