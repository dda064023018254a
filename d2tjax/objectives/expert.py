"""The oracle: the fewest deletions and insertions that turn a canvas into its target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from d2tjax.canvas import Canvas, Counts, edit
from d2tjax.data.batch import PAD


class Alignment(NamedTuple):
    """A longest common subsequence, marked on both sides."""

    keep: Bool[Array, "B T"]
    """The canvas's tokens that stay."""
    present: Bool[Array, "B T"]
    """The target's tokens that those are."""


def align(canvas: Canvas, target: Canvas) -> Alignment:
    """Among equally short edits, the one that keeps the earliest tokens."""
    places = jnp.arange(target.shape[1])

    def next_row(row: Int[Array, "B T"], token: Int[Array, " B"]) -> tuple[Array, Array]:
        """row[j] is the length of the best match of the canvas so far with target[: j + 1]."""
        matches = (target == token[:, None]) & (target != PAD)
        diagonal = jnp.pad(row[:, :-1], ((0, 0), (1, 0)))
        longer = jax.lax.cummax(jnp.maximum(row, diagonal + matches), 1)
        return longer, jnp.stack([row, longer])

    def trace_back(left: Int[Array, " B"], rows: Int[Array, "2 B T"]) -> tuple[Array, Array]:
        """A token stays if, thanks to it, the matches still `left` fit into less of the target."""
        before, place = (rows < left[:, None]).sum(-1)
        stays = place < before
        return left - stays, jnp.where(stays, place, -1)

    last, table = jax.lax.scan(next_row, jnp.zeros_like(target), canvas.T)
    matched = jax.lax.scan(trace_back, last[:, -1], table, reverse=True)[1].T
    return Alignment(matched >= 0, (matched[..., None] == places).any(1))


def missing(target: Canvas, present: Bool[Array, "B T"]) -> tuple[Canvas, Counts]:
    """The canvas of the target's `present` tokens, and the words that it lacks after each."""
    thinning = edit(present)
    skipped = jnp.diff(thinning.origin, append=0) - 1
    has_next = jnp.pad(thinning.is_kept[:, 1:], ((0, 0), (0, 1)))
    return thinning.carry(target), jnp.where(has_next, skipped, 0)
