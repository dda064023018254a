"""How a Transformer knows the order of its tokens."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from d2tjax.config.parts import Transformer


def sinusoids(length: int, width: int) -> Float[Array, "length width"]:
    angles = np.arange(length)[:, None] * 10_000.0 ** -np.linspace(0, 1, width // 2, endpoint=False)
    return jnp.asarray(np.hstack([np.sin(angles), np.cos(angles)]), jnp.float32)


def _buckets(count: int, farthest: int) -> Int[np.ndarray, " farthest+1"]:
    """Of each distance. Half of them hold one distance each, and the rest widen geometrically."""
    distances, exact = np.arange(farthest + 1), count // 2
    octaves = np.log2(np.maximum(distances, exact) / exact) / np.log2(max(farthest / exact, 2))
    wide = np.minimum(exact + (octaves * (count - exact)).astype(int), count - 1)
    return np.where(distances < exact, distances, wide)


class RelativeBias(nn.Module):
    """A learned bias of attention by how far a key is from its query (Raffel et al. 2020)."""

    config: Transformer
    both_ways: bool

    @nn.compact
    def __call__(self, ahead: Int[Array, "#B Q N"]) -> Float[Array, "#B H Q N"]:
        count, farthest = self.config.relative_buckets or 0, self.config.relative_distance
        # Three axes, so that it stays float32 where matrices are rounded.
        table = self.param("table", nn.initializers.normal(1.0), (1, self.config.heads, count))
        own = _buckets(count // 2 if self.both_ways else count, farthest)
        later = own[1:] + count // 2 if self.both_ways else np.zeros(farthest, int)
        by_distance = table[0][:, np.concatenate([own[::-1], later])]
        return jnp.take(by_distance, jnp.maximum(ahead + farthest, 0), 1, mode="clip").swapaxes(
            0, 1
        )
