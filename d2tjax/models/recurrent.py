"""LSTM and GRU encoders and decoders."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config import schema
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.attention import ATTENTIONS, Coverage, masked_softmax
from d2tjax.layers.cells import CELLS, Carry
from d2tjax.layers.linear import Linear, weight_init
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.scan import Multiply, Operand, multiplier, scan
from d2tjax.models.parts import Decoder, Encoder, Readout
from d2tjax.seams import Memories, Memory, State


class RecurrentEncoder(Encoder):
    """Bidirectional; each direction has half of the size."""

    config: schema.RecurrentEncoder

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids = jnp.asarray(source.ids)
        mask = ids != PAD
        for layer in range(self.config.layers):
            x = Dropout(self.dropout)(x, seeds).swapaxes(0, 1)
            forward = self._direction(f"forward_{layer}", x, mask.T, reverse=False)
            backward = self._direction(f"backward_{layer}", x, mask.T, reverse=True)
            x = jnp.concatenate([forward, backward], axis=-1).swapaxes(0, 1)
        summary = jnp.concatenate([forward[-1], backward[0]], axis=-1)
        return (Memory(x, mask, ids, summary),)

    def _direction(
        self, name: str, x: Float[Array, "S B D"], mask: Bool[Array, "S B"], reverse: bool
    ) -> Float[Array, "S B size/2"]:
        cell = CELLS[self.config.kind](name, self.config.size // 2)
        known = Linear(cell.gate_size, name=f"{name}_input")(x)
        operands = {name: Operand(self.param(name, weight_init, cell.weight_shapes()[name]))}

        def step(
            multiply: Multiply, carry: Carry, inputs: tuple[Array, Array]
        ) -> tuple[Carry, Array]:
            known, is_real = inputs
            advanced = cell.advance(multiply, carry, known)
            # Padding passes the state on, so the last position holds the true final state.
            carry = jax.tree.map(functools.partial(jnp.where, is_real[:, None]), advanced, carry)
            return carry, carry[0]

        return scan(step, operands, cell.zeros(x.shape[1]), (known, mask), reverse)[1]


class _Hypothesis(NamedTuple):
    layers: tuple[Carry, ...]
    output: Float[Array, "B K D"]
    coverage: Coverage


class RecurrentDecoder(Decoder):
    """Attends after the cell, and feeds the attentional output to the next step."""

    config: schema.RecurrentDecoder

    def setup(self) -> None:
        config, size = self.config, self.config.size
        cells = [
            CELLS[config.kind](f"cell_{layer}", size, size if layer or config.input_feeding else 0)
            for layer in range(config.layers)
        ]
        self.cells, gates = cells, cells[0].gate_size
        self.bridge = Linear(config.layers * len(cells[0].zeros()) * size)
        self.from_word = Linear(gates)
        self.attention = ATTENTIONS[config.attention](size, config.coverage)
        self.values = Linear(size)
        self.input_dropout = Dropout(self.dropout)
        self.output_dropout = Dropout(self.dropout)

        shapes = {"output": (size, size)}
        for cell in cells:
            shapes |= cell.weight_shapes()
        self.weights = {name: self.param(name, weight_init, shapes[name]) for name in shapes}
        self.biases = [
            self.param(f"bias_{layer}", nn.initializers.zeros, (gates,))
            for layer in range(1, config.layers)
        ]

    def prepare(self, memories: Memories) -> Memories:
        (memory,) = memories
        # The output layer is linear in the context, so its share is applied to the states, once.
        keys, values = self.attention.keys(memory.states), self.values(memory.states)
        return (memory._replace(keys=keys, states=values),)

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        (memory,) = memories
        rows, length = memory.mask.shape
        bridged = jnp.tanh(self.bridge(memory.summary))[:, None].repeat(hypotheses, axis=1)
        layers = tuple(
            tuple(jnp.split(layer, layer.shape[-1] // self.config.size, axis=-1))
            for layer in jnp.split(bridged, self.config.layers, axis=-1)
        )
        coverage = jnp.zeros((rows, hypotheses, length)) if self.config.coverage else None
        return State(_Hypothesis(layers, jnp.zeros_like(layers[0][0]), coverage))

    def __call__(self, memories: Memories, x: Float[Array, "B T D"], seeds: Seeds) -> Readout:
        (memory,) = memories
        rows, length, _ = x.shape
        from_word = self.from_word(self.input_dropout(x, seeds).swapaxes(0, 1))
        kept = self.output_dropout(
            jnp.ones((rows, length, self.config.layers, self.config.size)), seeds
        )
        _, readout = scan(
            functools.partial(self._advance, memory),
            self._operands(memory),
            self.start(memories, 1, length).own,
            (from_word[:, :, None], kept.transpose(1, 2, 0, 3)[:, :, :, None]),
        )
        return jax.tree.map(lambda steps: steps[:, :, 0].swapaxes(0, 1), readout)

    def step(
        self, memories: Memories, state: State, x: Float[Array, "B K D"], position: Int[Array, " B"]
    ) -> tuple[Readout, State]:
        (memory,) = memories
        multiply = multiplier(self._operands(memory))
        inputs = self.from_word(x), jnp.ones(self.config.layers)
        own, readout = self._advance(memory, multiply, state.own, inputs)
        return readout, State(own)

    def _operands(self, memory: Memory) -> dict[str, Operand]:
        operands = {name: Operand(weight) for name, weight in self.weights.items()}
        operands["values"] = Operand(memory.states)
        return operands | self.attention.operands(memory)

    def _advance(
        self, memory: Memory, multiply: Multiply, last: _Hypothesis, inputs: tuple[Array, Array]
    ) -> tuple[_Hypothesis, Readout]:
        """One step, from the word's product and a dropout mask for the output of each layer."""
        from_word, kept = inputs
        fed = last.output if self.config.input_feeding else None
        layers = [self.cells[0].advance(multiply, last.layers[0], from_word, fed)]
        for below, (cell, bias) in enumerate(zip(self.cells[1:], self.biases, strict=True)):
            x = layers[below][0] * kept[below]
            layers.append(cell.advance(multiply, last.layers[below + 1], bias, x))
        query = layers[-1][0]
        scores = self.attention.scores(multiply, memory, query, last.coverage)
        attention = masked_softmax(scores, memory.mask[:, None])
        output = jnp.tanh(multiply("values", attention) + multiply("output", query)) * kept[-1]
        coverage = None if last.coverage is None else last.coverage + attention
        return _Hypothesis(tuple(layers), output, coverage), Readout(output, attention)
