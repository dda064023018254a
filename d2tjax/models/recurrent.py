"""LSTM and GRU encoders and decoders."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.config import parts
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.attention import (
    AdditiveAttention,
    Attended,
    Attention,
    BilinearAttention,
    Coverage,
    Query,
)
from d2tjax.layers.cells import CELLS, Carry
from d2tjax.layers.copying import read_weights
from d2tjax.layers.linear import TURNED, Linear, weight_init
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.scan import Multiply, Operand, multiplier, scan
from d2tjax.layers.table_attention import CoarseToFineAttention, DualAttention, HybridAttention
from d2tjax.layers.topic_attention import BudgetAttention, GatedTopics, NoAttention, PlannedTopics
from d2tjax.layers.two_sources import ModalityAttention, MultiSourceAttention
from d2tjax.models.parts import Decoder, Encoder, Readout
from d2tjax.seams import Memories, Memory, State

Places = Bool[Array, "B N S"] | None
"""Where the source has each previous word, for a weighted read.

For a plan: whether that word ends a sentence.
"""
ATTENTIONS: dict[str, Callable[..., Attention]] = {
    "bilinear": BilinearAttention,
    "additive": AdditiveAttention,
    "dual": DualAttention,
    "word": functools.partial(DualAttention, reads_fields=False),
    "hybrid": HybridAttention,
    "content": functools.partial(HybridAttention, follows_links=False),
    "coarse_to_fine": CoarseToFineAttention,
    "multi_source": MultiSourceAttention,
    "modality": ModalityAttention,
    "none": NoAttention,
    "budget": BudgetAttention,
    "gated": GatedTopics,
    "planned": PlannedTopics,
}


class RecurrentEncoder(Encoder):
    """If it is bidirectional, each direction has half of the size."""

    config: parts.RecurrentEncoder

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids, fields = jnp.asarray(source.ids), None
        mask = ids != PAD
        if self.config.field_gate:
            x, fields = x[..., : self.width], x[..., self.width :].swapaxes(0, 1)
        states, directions = x, ("forward", "backward")[: 1 + self.config.bidirectional]
        for layer in range(self.config.layers):
            steps = Dropout(self.dropout)(states, seeds).swapaxes(0, 1)
            read = [self._direction(f"{way}_{layer}", steps, fields, mask.T) for way in directions]
            states = jnp.concatenate(read, axis=-1).swapaxes(0, 1)
        summary = jnp.concatenate([each[at] for each, at in zip(read, (-1, 0), strict=False)], -1)
        if self.config.keep_input:
            states = jnp.concatenate([x, states], -1)
        return (Memory(states, mask, ids, summary),)

    def _direction(
        self,
        name: str,
        x: Float[Array, "S B D"],
        fields: Float[Array, "S B F"] | None,
        mask: Bool[Array, "S B"],
    ) -> Float[Array, "S B size"]:
        cell = CELLS[self.config.kind](name, self.config.size // (1 + self.config.bidirectional))
        known = Linear(cell.gate_size, name=f"{name}_input")(x)
        if fields is not None:
            gate, field = jnp.split(Linear(cell.size, parts=2, name=f"{name}_field")(fields), 2, -1)
            known = jnp.concatenate([known, jax.nn.sigmoid(gate) * jnp.tanh(field)], -1)
        operands = {name: Operand(self.param(name, weight_init, cell.weight_shapes()[name]))}

        def step(
            multiply: Multiply, carry: Carry, inputs: tuple[Array, Array]
        ) -> tuple[Carry, Array]:
            known, is_real = inputs
            advanced = cell.advance(multiply, carry, known)
            # Padding passes the state on, so the last position holds the true final state.
            carry = jax.tree.map(functools.partial(jnp.where, is_real[:, None]), advanced, carry)
            return carry, carry[0]

        reverse = name.startswith("backward")
        return scan(step, operands, cell.zeros(x.shape[1]), (known, mask), reverse)[1]


class _Hypothesis(NamedTuple):
    layers: tuple[Carry, ...]
    output: Float[Array, "B K D"]
    coverage: Coverage
    attention: Float[Array, "B K S"] | None


class RecurrentDecoder(Decoder):
    """Attends after the cell and feeds its output to the next step, or attends before the cell."""

    config: parts.RecurrentDecoder

    def setup(self) -> None:
        config, size = self.config, self.config.size
        is_fed = config.input_feeding or (config.attend_first and config.attention != "gated")
        cells = [
            CELLS[config.kind](f"cell_{layer}", size, size if layer or is_fed else 0)
            for layer in range(config.layers)
        ]
        self.cells, gates = cells, cells[0].gate_size
        self.bridge = Linear(config.layers * len(cells[0].zeros()) * size)
        self.from_word = Linear(gates)
        own = (config.image_filter, config.image_start) if config.attention == "modality" else ()
        self.attention = ATTENTIONS[config.attention](
            size, config.coverage, self.table.fields, *own
        )
        self.echoes = Linear(size, bias=False)
        self.values = Linear(size)
        self.input_dropout = Dropout(self.dropout)
        self.output_dropout = Dropout(self.dropout)

        shapes = {"output": (size, size)} | (
            {"read": (size, gates)} if config.weighted_read else {}
        )
        for cell in cells:
            shapes |= cell.weight_shapes()
        self.weights = {name: self.param(name, weight_init, shapes[name]) for name in shapes}
        self.biases = [
            self.param(f"bias_{layer}", nn.initializers.zeros, (gates,))
            for layer in range(1, config.layers)
        ]

    def prepare(self, memories: Memories) -> Memories:
        memory = self.attention.prepare(memories)
        if self.config.weighted_read:
            memory = memory._replace(read_values=self.echoes(memory.states))
        # The output layer is linear in the context, so its share is applied to the states, once.
        return (memory._replace(states=self.values(memory.states)),)

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        (memory,) = memories
        rows, length = memory.mask.shape
        bridged = jnp.tanh(self.bridge(memory.summary))[:, None].repeat(hypotheses, axis=1)
        layers = tuple(
            tuple(jnp.split(layer, layer.shape[-1] // self.config.size, axis=-1))
            for layer in jnp.split(bridged, self.config.layers, axis=-1)
        )
        coverage, attention = (
            jnp.zeros((rows, hypotheses, length)) if is_kept else None
            for is_kept in (self.config.coverage or self.attention.covers, self.attention.remembers)
        )
        return State(_Hypothesis(layers, jnp.zeros_like(layers[0][0]), coverage, attention))

    def __call__(
        self, memories: Memories, x: Float[Array, "B T D"], seeds: Seeds, said: Places = None
    ) -> Readout:
        (memory,) = memories
        rows, length, _ = x.shape
        x = self.input_dropout(x, seeds)
        from_word = self.from_word(x.swapaxes(0, 1))
        of_words = jax.tree.map(
            lambda leaf: leaf.swapaxes(0, 1)[:, :, None], (self.attention.of_words(memory, x), said)
        )
        kept = self.output_dropout(
            jnp.ones((rows, length, self.config.layers, self.config.size)), seeds
        )
        _, readout = scan(
            functools.partial(self._advance, memory),
            self._operands(memory),
            self.start(memories, 1, length).own,
            (from_word[:, :, None], *of_words, kept.transpose(1, 2, 0, 3)[:, :, :, None]),
        )
        return jax.tree.map(lambda steps: steps[:, :, 0].swapaxes(0, 1), readout)

    def step(
        self,
        memories: Memories,
        state: State,
        x: Float[Array, "B K D"],
        position: Int[Array, " B"],
        said: Places = None,
    ) -> tuple[Readout, State]:
        (memory,) = memories
        multiply = multiplier(self._operands(memory))
        kept = jnp.ones(self.config.layers)
        inputs = self.from_word(x), self.attention.of_words(memory, x), said, kept
        own, readout = self._advance(memory, multiply, state.own, inputs)
        return readout, State(own)

    def _operands(self, memory: Memory) -> dict[str, Operand]:
        turned = self.variables["params"].get(TURNED, {})
        operands = {name: Operand(w, turned=turned.get(name)) for name, w in self.weights.items()}
        operands["values"] = Operand(memory.states)
        if memory.copy_keys is not None and memory.read_values is not None:
            operands["copy_keys"] = Operand(memory.copy_keys, transposed=True)
            operands["read_values"] = Operand(memory.read_values)
        return operands | self.attention.operands(memory)

    def _advance(
        self, memory: Memory, multiply: Multiply, last: _Hypothesis, inputs: tuple[Any, ...]
    ) -> tuple[_Hypothesis, Readout]:
        """One step, from the word's products and a dropout mask for the output of each layer."""
        from_word, for_attention, said, kept = inputs
        if self.config.weighted_read:
            places = read_weights(multiply("copy_keys", last.output), said)
            from_word += multiply("read", multiply("read_values", places))

        def attend(state: Float[Array, "B K D"]) -> Attended:
            query = Query(state, for_attention, last.coverage, last.attention, said)
            return self.attention.attend(multiply, memory, query)

        fed = last.output if self.config.input_feeding else None
        if is_first := self.config.attend_first or self.attention.adds_to_cell:
            attention, context, pointer = attend(last.layers[-1][0])
        if self.attention.adds_to_cell:
            from_word = jnp.concatenate([from_word, jnp.tanh(context)], -1)
        elif is_first:
            fed = jnp.tanh(context)
        layers = [self.cells[0].advance(multiply, last.layers[0], from_word, fed)]
        for below, (cell, bias) in enumerate(zip(self.cells[1:], self.biases, strict=True)):
            x = layers[below][0] * kept[below]
            layers.append(cell.advance(multiply, last.layers[below + 1], bias, x))
        if not is_first:
            attention, context, pointer = attend(layers[-1][0])
        output = jnp.tanh(context + multiply("output", layers[-1][0])) * kept[-1]
        coverage = None if last.coverage is None else last.coverage + attention
        remembered = None if last.attention is None else attention
        after = _Hypothesis(tuple(layers), output, coverage, remembered)
        return after, Readout(output, attention, pointer)
