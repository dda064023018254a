"""Phrases that a text must have, whatever the model prefers."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from d2tjax.data.batch import END, PAD
from d2tjax.decoding.progress import Progress
from d2tjax.seams import IMPOSSIBLE

# In nats. A phrase's first word gains a little, and one that goes on with a phrase is near certain.
_OPENING_BONUS, _GOING_ON_BONUS = 3.0, 12.0
# What a word of a phrase scores at the least, even if the model could never say it.
_FLOOR = -20.0
_BASE = np.uint32(0x9E3779B1)


def steer(
    log_probs: Float[Array, "B K X"], now: Progress, phrases: Int[Array, "B R L"], max_length: int
) -> Float[Array, "B K X"]:
    """No text ends while it lacks a phrase, and with no room to spare it can only go on with one.

    It reads the hypotheses' words anew at each step, so a search has no more state to reorder.
    """

    def of_hypothesis(row: Array, tokens: Array, length: Array, own: Array) -> Array:
        lacking, said = _progress(tokens, length, own)
        wanted = jnp.take_along_axis(own, said[:, None], 1)[:, 0]
        sizes = jnp.where(lacking, (own != PAD).sum(-1), 0)
        furthest = jnp.where(lacking, said, -1).max()
        is_tight = sizes.sum() - furthest >= max_length - length - own.shape[1]
        offered = lacking & (~is_tight | (said == furthest))
        places = jnp.where(offered, wanted, len(row))
        bonus = jnp.where(said > 0, _GOING_ON_BONUS, _OPENING_BONUS)
        raised = jnp.minimum(jnp.maximum(row[wanted], _FLOOR) + bonus, 0)
        is_barred = lacking.any() & (is_tight | (jnp.arange(len(row)) == END))
        return jnp.where(is_barred, IMPOSSIBLE, row).at[places].max(raised, mode="drop")

    return jax.vmap(jax.vmap(of_hypothesis, (0, 0, None, None)))(
        log_probs, now.tokens, now.position, phrases
    )


def _progress(
    tokens: Int[Array, " T"], length: Int[Array, ""], phrases: Int[Array, "R L"]
) -> tuple[Bool[Array, " R"], Int[Array, " R"]]:
    """The phrases that the text lacks, and the words of each that it ends with.

    A phrase that is listed twice is needed twice.
    """
    powers = np.cumprod(
        np.full(len(tokens) + phrases.shape[1] + 1, _BASE, np.uint32), dtype=np.uint32
    )

    def running(words: Array) -> Array:
        """A stretch's hash is a difference of these, so no stretch is read twice."""
        sums = jnp.cumsum(words.astype(jnp.uint32) * powers[: words.shape[-1]], -1)
        return jnp.concatenate([jnp.zeros_like(sums[..., :1]), sums], -1)

    text, openings = running(jnp.pad(tokens, (0, phrases.shape[1]))), running(phrases)
    sizes, starts = (phrases != PAD).sum(-1, keepdims=True), jnp.arange(len(tokens))

    def has(start: Array, size: Array, wanted: Array) -> Array:
        return (text[start + size] - text[start]) * _BASE == wanted * jnp.asarray(powers)[start]

    whole = openings[:, -1:]
    lacking = has(starts, sizes, whole).sum(-1) < jnp.tril(whole == whole.T).sum(-1)
    lacking &= sizes[:, 0] > 0
    said = jnp.arange(phrases.shape[1])
    opens = has(length - said, said, openings[:, :-1]) & (said <= length)
    return lacking, jnp.where(opens, said, 0).max(-1)
