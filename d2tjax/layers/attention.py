"""Attention of a recurrent decoder over a memory."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from d2tjax.layers.linear import Linear, weight_init
from d2tjax.layers.scan import Multiply, Operand
from d2tjax.seams import IMPOSSIBLE, Memory

Coverage = Float[Array, "B K S"] | None


def masked_softmax(scores: Float[Array, "... S"], mask: Bool[Array, "... S"]) -> Array:
    return jax.nn.softmax(jnp.where(mask, scores, IMPOSSIBLE))


class BilinearAttention(nn.Module):
    """score = query · (W state), plus a learned multiple of the coverage."""

    size: int
    coverage: bool

    def setup(self) -> None:
        self.keys = Linear(self.size, bias=False)
        if self.coverage:
            self.coverage_weight = self.param("coverage", nn.initializers.zeros, ())

    def operands(self, memory: Memory) -> dict[str, Operand]:
        return {"keys": Operand(memory.keys, transposed=True)}

    def scores(
        self, multiply: Multiply, memory: Memory, query: Float[Array, "B K D"], coverage: Coverage
    ) -> Float[Array, "B K S"]:
        scores = multiply("keys", query)
        return scores if coverage is None else scores + self.coverage_weight * coverage


class AdditiveAttention(nn.Module):
    """score = v · tanh(W state + U query + w coverage)."""

    size: int
    coverage: bool

    def setup(self) -> None:
        self.keys = Linear(self.size)
        self.query = self.param("query", weight_init, (self.size, self.size))
        self.direction = self.param(
            "direction", nn.initializers.normal(self.size**-0.5), (self.size,)
        )
        self.coverage_weight = (
            self.param("coverage", nn.initializers.zeros, (self.size,)) if self.coverage else None
        )

    def operands(self, memory: Memory) -> dict[str, Operand]:
        return {"query": Operand(self.query)}

    def scores(
        self, multiply: Multiply, memory: Memory, query: Float[Array, "B K D"], coverage: Coverage
    ) -> Float[Array, "B K S"]:
        return _additive_scores(
            memory.keys, multiply("query", query), self.direction, coverage, self.coverage_weight
        )


# Recomputed for the gradient: keeping it would take B x S x D numbers at every step.
@jax.checkpoint
def _additive_scores(
    keys: Float[Array, "B S D"],
    query: Float[Array, "B K D"],
    direction: Float[Array, " D"],
    coverage: Coverage,
    coverage_weight: Float[Array, " D"] | None,
) -> Float[Array, "B K S"]:
    features = keys[:, None] + query[:, :, None]
    if coverage is not None and coverage_weight is not None:
        features += coverage[..., None] * coverage_weight
    return (jnp.tanh(features) * direction).sum(-1)


ATTENTIONS = {"bilinear": BilinearAttention, "additive": AdditiveAttention}
