"""Beam search in one compiled loop. Greedy search is a beam of one.

A finished hypothesis keeps its place in the beam for as long as its score earns it, and a row ends
when its whole beam has finished. Stopping early only skips steps that cannot change the result.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from d2tjax.data.batch import BEGIN, END, PAD
from d2tjax.decoding.constraints import constrain
from d2tjax.decoding.settings import NO_HYPOTHESIS, Hypotheses, Knobs, Plan, Rows
from d2tjax.decoding.top_k import top_k
from d2tjax.seams import IMPOSSIBLE, Memories, State, Stepper


class _Beam(NamedTuple):
    """Hypotheses, best first."""

    tokens: Int[Array, "B K T"]
    last: Int[Array, "B K"]
    log_prob: Float[Array, "B K"]
    score: Float[Array, "B K"]
    finished: Bool[Array, "B K"]
    coverage: Float[Array, "B K S"]


def beam_search(
    decoder: Stepper, memories: Memories, rows: Rows, plan: Plan, knobs: Knobs
) -> Hypotheses:
    """score = log-probability / length^length_penalty + coverage_penalty * Σ log min(coverage, 1)"""
    mask, width = memories[0].mask, plan.hypotheses
    shape = (len(mask), width)
    steps = plan.max_length + 1
    # One hypothesis starts; the other places, and rows of padding, hold finished non-hypotheses.
    alive = (jnp.arange(width) == 0) & mask.any(-1, keepdims=True)
    nothing = jnp.where(alive, 0.0, IMPOSSIBLE)
    beam = _Beam(
        jnp.full((*shape, steps), PAD),
        jnp.full(shape, BEGIN),
        nothing,
        nothing,
        ~alive,
        jnp.zeros((*shape, mask.shape[1])),
    )

    def advance(carry: tuple[Array, _Beam, State]) -> tuple[Array, _Beam, State]:
        position, beam, state = carry
        log_probs, state, aux = decoder.step(memories, state, beam.last, position)
        log_probs = constrain(log_probs, beam.tokens, position, rows.allowed, plan, knobs)
        beam = beam._replace(coverage=beam.coverage + aux.attention)
        beam, parents = _extend(beam, log_probs, position, mask, knobs)
        beam = beam._replace(finished=beam.finished | _is_settled(beam, plan, knobs)[:, None])
        return position + 1, beam, state._replace(own=_reorder(state.own, parents))

    def is_running(carry: tuple[Array, _Beam, State]) -> Bool[Array, ""]:
        return (carry[0] < steps) & ~carry[1].finished.all()

    start = jnp.int32(0), beam, decoder.start(memories, width, steps)
    _, beam, _ = jax.lax.while_loop(is_running, advance, start)
    return Hypotheses(beam.tokens[:, : plan.results], beam.score[:, : plan.results])


def _reorder(
    tree: PyTree[Array, "B K ..."], parents: Int[Array, "B K"]
) -> PyTree[Array, "B K ..."]:
    pick = jax.vmap(
        lambda row, chosen: row.at[chosen].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
    )
    return jax.tree.map(lambda leaf: pick(leaf, parents), tree)


def _extend(
    beam: _Beam,
    log_probs: Float[Array, "B K X"],
    position: Int[Array, ""],
    mask: Bool[Array, "B S"],
    knobs: Knobs,
) -> tuple[_Beam, Int[Array, "B K"]]:
    """The best K among the continuations of live hypotheses and the finished ones as they are."""
    rows, width, size = log_probs.shape
    scale = (position + 1.0) ** -knobs.length_penalty
    uncovered = jnp.log(jnp.clip(beam.coverage, 1e-6, 1)).sum(-1, where=mask[:, None])
    penalty = knobs.coverage_penalty * uncovered
    base = jnp.where(beam.finished, IMPOSSIBLE, beam.log_prob * scale + penalty)
    continued, choice = top_k((base[..., None] + log_probs * scale).reshape(rows, -1), width)

    kept = jnp.where(beam.finished, beam.score, IMPOSSIBLE)
    score, order = jax.lax.top_k(jnp.concatenate([kept, continued], axis=1), width)
    is_new = order >= width
    choice = _reorder(choice, order % width)
    parents = jnp.where(is_new, choice // size, order)
    word = jnp.where(is_new, choice % size, PAD)
    tokens, coverage, penalty = _reorder((beam.tokens, beam.coverage, penalty), parents)
    return _Beam(
        jnp.where(jnp.arange(tokens.shape[-1]) == position, word[..., None], tokens),
        word,
        (score - penalty) / scale,
        score,
        ~is_new | (word == END) | (score < NO_HYPOTHESIS),
        coverage,
    ), parents


def _is_settled(beam: _Beam, plan: Plan, knobs: Knobs) -> Bool[Array, " B"]:
    """Whether no live hypothesis could still pass the results that were asked for."""
    best_case = beam.log_prob * (plan.max_length + 1.0) ** -knobs.length_penalty
    threat = jnp.where(beam.finished, IMPOSSIBLE, best_case).max(-1)
    last_result = beam.score[:, plan.results - 1]
    return knobs.early_stop & beam.finished[:, : plan.results].all(-1) & (threat < last_result)
