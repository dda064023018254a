"""The compiled loop of every search. A row that finishes gives its place to one that waits."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from d2tjax.data.batch import SourceBatch
from d2tjax.decoding.constraints import replace_unknown
from d2tjax.decoding.progress import ByRow, Progress, Search, reorder
from d2tjax.decoding.settings import Hypotheses, Plan, Rows
from d2tjax.seams import IMPOSSIBLE, Memories, Read, State, Stepper, memories_of


class _Active(NamedTuple):
    """Everything about the rows that are being searched."""

    memories: Memories
    rows: Rows
    progress: Progress
    own: ByRow


class _Pool(NamedTuple):
    active: _Active
    shared: ByRow

    @property
    def finished(self) -> Bool[Array, " B"]:
        return self.active.progress.finished.all(-1)

    def best(self, count: int) -> Hypotheses:
        progress = self.active.progress
        return Hypotheses(progress.tokens[:, :count], progress.scores[:, :count])


_Turns = tuple[_Pool, Int[Array, " places"], Hypotheses]
"""The pool, the row in each of its places, and the results so far."""


def run(
    search: Search, model: Stepper, source: SourceBatch | Read, rows: Rows, plan: Plan
) -> Hypotheses:
    """Search all rows, at most `plan.places` of them at a time."""

    def begin(source: SourceBatch | Read, rows: Rows) -> _Pool:
        memories = memories_of(source, model.encode)
        state = model.start(memories, plan.hypotheses, plan.max_length + 1 + plan.drafted)
        progress = search.begin(rows, memories[0].mask)
        return _Pool(_Active(memories, rows, progress, state.own), state.shared)

    def step(pool: _Pool) -> _Pool:
        (memories, rows, now, own), shared = pool
        said = now.last, now.position, *([now.lineage] if plan.drafted else [])
        log_probs, state, aux = model.step(memories, State(own, shared), *said)
        if rows.phrases is not None:
            # A model that cannot copy can still be made to say the source's words.
            lacking = rows.allowed.shape[1] + aux.attention.shape[-1] - log_probs.shape[-1]
            log_probs = jnp.pad(
                log_probs, ((0, 0), (0, 0), (0, lacking)), constant_values=IMPOSSIBLE
            )
        now, parents = search.advance(now, log_probs, aux, rows, memories[0].mask)
        if plan.replace_unknown:
            now = replace_unknown(now, reorder(aux.attention, parents), memories[0], rows.allowed)
        own = _blank(reorder(state.own, parents), now.finished)
        return _Pool(_Active(memories, rows, now, own), state.shared)

    if plan.places is not None and plan.places < len(source.ids):
        return _run_in_turns(begin, step, source, rows, plan.places, plan.results)
    pool = jax.lax.while_loop(lambda pool: ~pool.finished.all(), step, begin(source, rows))
    return pool.best(plan.results)


def _run_in_turns(
    begin: Callable[[SourceBatch | Read, Rows], _Pool],
    step: Callable[[_Pool], _Pool],
    source: SourceBatch | Read,
    rows: Rows,
    places: int,
    results: int,
) -> Hypotheses:
    """Rows are encoded a group at a time, and each takes the next place that comes free.

    A last group of padding pushes the real rows out. Padding at the end of the batch costs nothing.
    """
    size = len(source.ids)
    count = jnp.where(source.ids.any(-1), jnp.arange(size) + 1, 0).max()
    queue = jax.tree.map(lambda leaf: _lengthen(leaf, 2 * places), (source, rows))
    # What a place holds when it has no row. Results for `vacant` go to a spare row of `found`.
    vacant, closed = size, size + 1

    def group(number: Int[Array, ""] | int) -> _Pool:
        start = number * places
        return begin(
            *jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, places), queue)
        )

    def admit_group(number: Int[Array, ""], carry: _Turns) -> _Turns:
        waiting = group(number).active

        def admit(index: Int[Array, ""], carry: _Turns) -> _Turns:
            pool, holders, found = carry
            is_open = holders != closed
            pool = jax.lax.while_loop(lambda pool: ~(pool.finished & is_open).any(), step, pool)
            place, row = (pool.finished & is_open).argmax(), number * places + index
            return (
                pool._replace(active=_copy_row(waiting, index, pool.active, place)),
                holders.at[place].set(jnp.where(row < count, row, closed)),
                _copy_row(pool.best(results), place, found, holders[place]),
            )

        arrivals_left = count + places - number * places
        return jax.lax.fori_loop(0, jnp.minimum(places, arrivals_left), admit, carry)

    empty = _empty(jax.eval_shape(group, 0))
    found = jax.tree.map(lambda leaf: leaf[:1].repeat(size + 1, 0), empty.best(results))
    start = empty, jnp.full(places, vacant, int), found
    _, _, found = jax.lax.fori_loop(0, -(-count // places) + 1, admit_group, start)
    return jax.tree.map(lambda leaf: leaf[:size], found)


def _empty(like: _Pool) -> _Pool:
    """A pool whose places have all finished, with no hypothesis."""
    pool = jax.tree.map(jnp.zeros_like, like)
    void = pool.active.progress
    void = void._replace(finished=~void.finished, scores=void.scores + IMPOSSIBLE)
    return pool._replace(active=pool.active._replace(progress=void))


def _lengthen(leaf: Array, rows: int) -> Array:
    return jnp.pad(leaf, [(0, rows)] + [(0, 0)] * (leaf.ndim - 1))


def _blank(own: ByRow, finished: Bool[Array, "B K"]) -> ByRow:
    """Finished hypotheses let go of their state, so a decoder can reuse what they held."""
    return jax.tree.map(
        lambda leaf: jnp.where(
            jnp.expand_dims(finished, range(2, leaf.ndim)), jnp.zeros_like(leaf), leaf
        ),
        own,
    )


def _copy_row(source: ByRow, row: Int[Array, ""], target: ByRow, place: Int[Array, ""]) -> ByRow:
    def copy(old: Array, new: Array) -> Array:
        taken = jax.lax.dynamic_index_in_dim(new, row, allow_negative_indices=False)
        return jax.lax.dynamic_update_index_in_dim(
            old, taken, place, 0, allow_negative_indices=False
        )

    return jax.tree.map(copy, target, source)
