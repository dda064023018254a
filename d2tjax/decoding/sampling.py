"""Temperature, top-k and nucleus sampling in one compiled loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from d2tjax.data.batch import BEGIN, END, PAD
from d2tjax.decoding.constraints import constrain
from d2tjax.decoding.settings import Hypotheses, Knobs, Plan, Rows
from d2tjax.seams import IMPOSSIBLE, Memories, State, Stepper


class _Samples(NamedTuple):
    position: Int[Array, ""]
    tokens: Int[Array, "B 1 T"]
    last: Int[Array, "B 1"]
    log_prob: Float[Array, "B 1"]
    finished: Bool[Array, "B 1"]
    state: State


def truncate(log_probs: Float[Array, "... X"], knobs: Knobs) -> Float[Array, "... X"]:
    """The probabilities to draw from: temperature first, then top-k, then the nucleus."""
    probs = jax.nn.softmax((log_probs - log_probs.max(-1, keepdims=True)) / knobs.temperature)

    def keep_leaders(probs: Array, weights: Array, wanted: Array) -> Array:
        kept = jnp.where(probs >= _threshold(probs, weights, wanted), probs, 0)
        return kept / kept.sum(-1, keepdims=True)

    probs = jax.lax.cond(
        knobs.top_k < probs.shape[-1],
        lambda probs: keep_leaders(probs, jnp.ones_like(probs), knobs.top_k),
        lambda probs: probs,
        probs,
    )
    return jax.lax.cond(
        knobs.top_p < 1, lambda probs: keep_leaders(probs, probs, knobs.top_p), lambda p: p, probs
    )


def _threshold(
    probs: Float[Array, "... X"], weights: Float[Array, "... X"], wanted: Float[Array, ""]
) -> Float[Array, "... 1"]:
    """The highest probability at which the words at or above it weigh `wanted` or more.

    Positive floats order as their bits do, so 30 sums find it exactly. A sort is far slower.
    """

    def try_bit(index: Array, found: Array) -> Array:
        candidate = found | (1 << 29 - index)
        level = jax.lax.bitcast_convert_type(candidate, jnp.float32)
        enough = weights.sum(-1, keepdims=True, where=probs >= level) >= wanted
        return jnp.where(enough, candidate, found)

    bits = jax.lax.fori_loop(0, 30, try_bit, jnp.zeros((*probs.shape[:-1], 1), jnp.int32))
    return jax.lax.bitcast_convert_type(bits, jnp.float32)


def _draw(key: PRNGKeyArray, probs: Float[Array, "1 X"]) -> Int[Array, " 1"]:
    """By the inverse of the cumulative distribution, so that padding cannot change the draw."""
    cumulative = jnp.cumsum(probs, axis=-1)
    point = jax.random.uniform(key) * cumulative[..., -1:]
    reached = (cumulative > point) & (probs > 0)
    return jnp.where(reached.any(-1), reached.argmax(-1), probs.argmax(-1))


def sample(
    decoder: Stepper, memories: Memories, rows: Rows, plan: Plan, knobs: Knobs
) -> Hypotheses:
    """One sample for each row, scored by its log-probability under the model."""
    mask, steps = memories[0].mask, plan.max_length + 1
    shape = (len(mask), 1)

    def row_key(identity: UInt32[Array, " 2"]) -> PRNGKeyArray:
        key = jax.random.fold_in(jax.random.key(knobs.seed), identity[0])
        return jax.random.fold_in(key, identity[1])

    keys = jax.vmap(row_key)(rows.identity)

    def advance(now: _Samples) -> _Samples:
        log_probs, state, _ = decoder.step(memories, now.state, now.last, now.position)
        log_probs = constrain(log_probs, now.tokens, now.position, rows.allowed, plan, knobs)
        step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, now.position)
        word = jax.vmap(_draw)(step_keys, truncate(log_probs, knobs))
        gained = jnp.take_along_axis(log_probs, word[..., None], -1)[..., 0]
        word = jnp.where(now.finished, PAD, word)
        return _Samples(
            now.position + 1,
            now.tokens.at[..., now.position].set(word),
            word,
            now.log_prob + jnp.where(now.finished, 0, gained),
            now.finished | (word == END) | (gained <= IMPOSSIBLE),
            state,
        )

    start = _Samples(
        jnp.int32(0),
        jnp.full((*shape, steps), PAD),
        jnp.full(shape, BEGIN),
        jnp.zeros(shape),
        ~mask.any(-1, keepdims=True),
        decoder.start(memories, 1, steps),
    )
    end = jax.lax.while_loop(
        lambda now: (now.position < steps) & ~now.finished.all(), advance, start
    )
    return Hypotheses(end.tokens, end.log_prob)
