"""Recurrent cells as functions of their two products, so that callers can batch those."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Carry = tuple[Float[Array, "... D"], ...]
"""The hidden state comes first."""


def _lstm(carry: Carry, from_input: Float[Array, "... 4*D"], from_hidden: Array) -> Carry:
    return _lstm_gates(from_input + from_hidden, carry[1])


# Recomputing the gates for the gradient is faster than storing a dozen arrays at every step.
@functools.partial(jax.checkpoint, prevent_cse=False)
def _lstm_gates(gates: Float[Array, "... 4*D"], cell: Float[Array, "... D"]) -> Carry:
    write, forget, show, candidate = jnp.split(gates, 4, axis=-1)
    # The forget gate starts mostly open, so that early gradients reach far back.
    cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return jax.nn.sigmoid(show) * jnp.tanh(cell), cell


def _gru(carry: Carry, from_input: Float[Array, "... 3*D"], from_hidden: Array) -> Carry:
    reset_x, keep_x, candidate_x = jnp.split(from_input, 3, axis=-1)
    reset_h, keep_h, candidate_h = jnp.split(from_hidden, 3, axis=-1)
    candidate = jnp.tanh(candidate_x + jax.nn.sigmoid(reset_x + reset_h) * candidate_h)
    keep = jax.nn.sigmoid(keep_x + keep_h)
    return (keep * carry[0] + (1 - keep) * candidate,)


class Cell(NamedTuple):
    gates: int
    """The width of each product, in hidden sizes."""
    states: int
    advance: Callable[[Carry, Array, Array], Carry]


CELLS = {"lstm": Cell(4, 2, _lstm), "gru": Cell(3, 1, _gru)}
