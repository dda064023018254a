"""The words that a hypothesis may not say next. Every search applies these."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.data.batch import END
from d2tjax.decoding.settings import Knobs, Plan
from d2tjax.seams import IMPOSSIBLE


def constrain(
    log_probs: Float[Array, "B K X"],
    tokens: Int[Array, "B K T"],
    position: Int[Array, ""],
    allowed: Bool[Array, "B V"],
    plan: Plan,
    knobs: Knobs,
) -> Float[Array, "B K X"]:
    """`log_probs` with forbidden words made impossible. `tokens` holds the words so far."""
    size = log_probs.shape[-1]
    allowed = jnp.pad(allowed, ((0, 0), (0, size - allowed.shape[1])), constant_values=True)
    in_time = jnp.where(
        jnp.arange(size) == END, position >= knobs.min_length, position < plan.max_length
    )
    log_probs = jnp.where(allowed[:, None] & in_time, log_probs, IMPOSSIBLE)
    if plan.block_ngrams is None:
        return log_probs
    block = jax.vmap(jax.vmap(lambda row, words: row.at[words].set(IMPOSSIBLE, mode="drop")))
    return block(
        log_probs, jnp.where(_would_repeat(tokens, position, plan.block_ngrams), tokens, size)
    )


def _would_repeat(
    tokens: Int[Array, "B K T"], position: Int[Array, ""], n: int
) -> Bool[Array, "B K T"]:
    """The earlier positions whose n - 1 preceding words are the hypothesis's last n - 1."""
    places = jnp.arange(tokens.shape[-1])
    repeats = jnp.broadcast_to((places >= n - 1) & (places < position), tokens.shape)
    for back in range(1, min(n, tokens.shape[-1])):
        recent = jax.lax.dynamic_slice_in_dim(tokens, jnp.maximum(position - back, 0), 1, axis=-1)
        repeats &= jnp.roll(tokens, back, axis=-1) == recent
    return repeats
