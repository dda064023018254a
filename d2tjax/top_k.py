"""An exact top-k for a few winners among many."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BLOCK = 32


def _library_top_k(scores: Float[Array, "B N"], k: int) -> tuple[Array, Array]:
    values, places = jax.lax.top_k(scores, k)
    # Without the barrier, a later slice of the values makes XLA fall back to a full sort.
    return jax.lax.optimization_barrier(values), places


def top_k(scores: Float[Array, "B N"], k: int) -> tuple[Float[Array, "B k"], Int[Array, "B k"]]:
    """`lax.top_k`, ties aside. The winners lie in the k blocks with the highest maxima."""
    rows, size = scores.shape
    if size % _BLOCK or size <= 2 * k * _BLOCK:
        return _library_top_k(scores, k)
    blocks = scores.reshape(rows, -1, _BLOCK)
    _, best_blocks = _library_top_k(blocks.max(-1), k)
    finalists = jnp.take_along_axis(blocks, best_blocks[..., None], 1, mode="promise_in_bounds")
    values, places = _library_top_k(finalists.reshape(rows, -1), k)
    block = jnp.take_along_axis(
        best_blocks, jax.lax.div(places, _BLOCK), 1, mode="promise_in_bounds"
    )
    return values, block * _BLOCK + jax.lax.rem(places, _BLOCK)


def argmax(scores: Float[Array, "... N"]) -> Int[Array, "..."]:
    """`jnp.argmax` as two plain reductions, which a CPU vectorises."""
    places = jnp.arange(scores.shape[-1])
    return jnp.where(scores == scores.max(-1, keepdims=True), places, len(places) - 1).min(-1)
