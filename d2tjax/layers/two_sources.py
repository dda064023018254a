"""Attention over a text and a second source: knowledge, or an image.

The two memories become one, side by side, so that searches and losses see a single source.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from d2tjax.layers.attention import AdditiveAttention, Attended, Attention, Query
from d2tjax.layers.linear import Linear, weight_init
from d2tjax.layers.scan import Multiply, Operand
from d2tjax.seams import Memories, Memory


def _side_by_side(*parts: Array) -> Array:
    return jnp.concatenate(parts, 1)


def _without(memory: Memory, *parts: str) -> Memory:
    return memory._replace(**dict.fromkeys(parts, None))  # type: ignore[arg-type]


class _TwoSources(Attention):
    """Each source has an additive attention and a coverage of its own."""

    def setup(self) -> None:
        self.sources = [AdditiveAttention(self.size, self.coverage, self.fields) for _ in range(2)]

    def _joined(self, memories: Memories, summary: Float[Array, "B D"], **keys: Any) -> Memory:
        pairs = zip(self.sources, memories, strict=True)
        keys["sources"] = [
            _without(own.prepare((each,)), "states", "echoes") for own, each in pairs
        ]
        joined = jax.tree.map(_side_by_side, *(_without(each, "summary") for each in memories))
        return joined._replace(summary=summary, keys=keys)

    def operands(self, memory: Memory) -> dict[str, Operand]:
        return {
            f"{name}_{number}": operand
            for number, (own, each) in enumerate(
                zip(self.sources, memory.keys["sources"], strict=True)
            )
            for name, operand in own.operands(each).items()
        }

    def _of_each(
        self, multiply: Multiply, memory: Memory, query: Query
    ) -> tuple[list[Float[Array, "B K S"]], list[Float[Array, "B K D"]]]:
        """Each source's weights, which are 0 on the other and on an empty one, and its context."""

        def own_multiply(number: int, name: str, x: Array) -> Array:
            return multiply(f"{name}_{number}", x)

        weights, start, total = [], 0, memory.mask.shape[1]
        for number, (own, each) in enumerate(
            zip(self.sources, memory.keys["sources"], strict=True)
        ):
            end = start + each.mask.shape[1]
            coverage = None if query.coverage is None else query.coverage[..., start:end]
            found = own(
                functools.partial(own_multiply, number), each, query._replace(coverage=coverage)
            )
            weights.append(
                jnp.pad(found * each.mask[:, None], ((0, 0), (0, 0), (start, total - end)))
            )
            start = end
        return weights, jnp.split(multiply("values", _side_by_side(*weights)), 2, 1)


def _dot(weight: Float[Array, " N"], *parts: Float[Array, "B K D"]) -> Float[Array, "B K 1"]:
    return (jnp.concatenate(parts, -1) * weight).sum(-1, keepdims=True)


class MultiSourceAttention(_TwoSources):
    """A gate shares the pointer out between the text and its knowledge (Sun et al. 2018)."""

    def setup(self) -> None:
        super().setup()
        self.gate = self.param("gate", nn.initializers.zeros, (3 * self.size,))
        self.gate_of_word = Linear(1)

    def prepare(self, memories: Memories) -> Memory:
        text, knowledge = memories
        has_any = knowledge.mask.any(-1, keepdims=True)
        summary = _side_by_side(text.summary, knowledge.summary * has_any)
        return self._joined(memories, summary, has_any=has_any[..., None])

    def of_words(self, memory: Memory, x: Float[Array, "B N D"]) -> Float[Array, "B N 1"]:
        return self.gate_of_word(x)

    def attend(self, multiply: Multiply, memory: Memory, query: Query) -> Attended:
        weights, contexts = self._of_each(multiply, memory, query)
        gate = jax.nn.sigmoid(query.word + _dot(self.gate, query.state, *contexts))
        share = jnp.where(memory.keys["has_any"], gate, 1)
        context, pointer = (share * text + (1 - share) * own for text, own in (contexts, weights))
        return Attended(weights[0] + weights[1], context, pointer)


class ModalityAttention(_TwoSources):
    """A gate for each modality, and a filter that can shut the image out (Li et al. 2018)."""

    image_filter: str = "none"
    image_start: str = "none"

    def setup(self) -> None:
        super().setup()
        zeros = nn.initializers.zeros
        self.gates = [
            self.param(name, zeros, (2 * self.size,)) for name in ("text_gate", "image_gate")
        ]
        if self.image_filter != "none":
            width = 1 if self.image_filter == "attention" else self.size
            self.filter = Linear(width)
            self.filter_of_state = self.param("filter_of_state", weight_init, (self.size, width))

    def prepare(self, memories: Memories) -> Memory:
        text, image = memories
        starts = {"none": [], "scene": [image.summary], "patches": [image.states.mean(1)]}
        keys = {}
        if self.image_filter != "none":
            keys["filter"] = self.filter(_side_by_side(text.summary, image.summary))[:, None]
        return self._joined(
            memories, _side_by_side(text.summary, *starts[self.image_start]), **keys
        )

    def operands(self, memory: Memory) -> dict[str, Operand]:
        own = {"filter": Operand(self.filter_of_state)} if "filter" in memory.keys else {}
        return super().operands(memory) | own

    def attend(self, multiply: Multiply, memory: Memory, query: Query) -> Attended:
        weights, contexts = self._of_each(multiply, memory, query)
        text, image = (
            context * jax.nn.sigmoid(_dot(gate, query.state, context))
            for gate, context in zip(self.gates, contexts, strict=True)
        )
        if "filter" in memory.keys:
            image *= jax.nn.sigmoid(memory.keys["filter"] + multiply("filter", query.state))
        return Attended(weights[0] + weights[1], text + image, weights[0])
