"""Recurrent cells as pure functions, whose products the caller supplies and can batch."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from d2tjax.layers.scan import Multiply

Carry = tuple[Float[Array, "... D"], ...]
"""The hidden state comes first."""


class LSTM(NamedTuple):
    """`advance` takes the gates' share known before the loop, and an input that was not."""

    name: str
    size: int
    input_size: int = 0

    @property
    def gate_size(self) -> int:
        return 4 * self.size

    def zeros(self, *batch: int) -> Carry:
        return (jnp.zeros((*batch, self.size)),) * 2

    def weight_shapes(self) -> dict[str, tuple[int, int]]:
        return {self.name: (self.size + self.input_size, self.gate_size)}

    def advance(
        self, multiply: Multiply, carry: Carry, known: Array, x: Array | None = None
    ) -> Carry:
        """What `known` holds beyond the gates is added to the cell, as a field gate's output is."""
        hidden, cell = carry
        joined = hidden if x is None else jnp.concatenate([hidden, x], axis=-1)
        known, added = jnp.split(known, [self.gate_size], axis=-1)
        return _lstm_gates(known + multiply(self.name, joined), cell, added if added.size else None)


# Recomputing the gates for the gradient is faster than storing a dozen arrays at every step.
@functools.partial(jax.checkpoint, prevent_cse=False)
def _lstm_gates(
    gates: Float[Array, "... 4*D"], cell: Float[Array, "... D"], added: Float[Array, "... D"] | None
) -> Carry:
    write, forget, show, candidate = jnp.split(gates, 4, axis=-1)
    # The forget gate starts mostly open, so that early gradients reach far back.
    cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    cell = cell if added is None else cell + added
    return jax.nn.sigmoid(show) * jnp.tanh(cell), cell


class GRU(NamedTuple):
    """Used as `LSTM` is."""

    name: str
    size: int
    input_size: int = 0

    @property
    def gate_size(self) -> int:
        return 3 * self.size

    def zeros(self, *batch: int) -> Carry:
        return (jnp.zeros((*batch, self.size)),)

    def weight_shapes(self) -> dict[str, tuple[int, int]]:
        sizes = {self.name: self.size, f"{self.name}_input": self.input_size}
        return {name: (size, self.gate_size) for name, size in sizes.items() if size}

    def advance(
        self, multiply: Multiply, carry: Carry, known: Array, x: Array | None = None
    ) -> Carry:
        (hidden,) = carry
        from_input = known if x is None else known + multiply(f"{self.name}_input", x)
        reset_x, keep_x, candidate_x = jnp.split(from_input, 3, axis=-1)
        reset_h, keep_h, candidate_h = jnp.split(multiply(self.name, hidden), 3, axis=-1)
        candidate = jnp.tanh(candidate_x + jax.nn.sigmoid(reset_x + reset_h) * candidate_h)
        keep = jax.nn.sigmoid(keep_x + keep_h)
        return (keep * hidden + (1 - keep) * candidate,)


CELLS: dict[str, type[LSTM | GRU]] = {"lstm": LSTM, "gru": GRU}
