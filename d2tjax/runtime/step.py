"""The training step: gradients on each device's rows, one all-reduce, one update."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Int, PRNGKeyArray, UInt32

from d2tjax.data.batch import AnyArray, Batch
from d2tjax.objectives.likelihood import Objective, Sums
from d2tjax.runtime.devices import Devices
from d2tjax.seams import Params


class TrainState(NamedTuple):
    step: Int[AnyArray, ""]
    seed: UInt32[AnyArray, ""]
    """Held here, not as a constant, so that all seeds share one compiled step."""
    params: Params
    optimiser: optax.OptState


def training_step(
    objective: Objective,
    optimiser: optax.GradientTransformation,
    learning_rate: optax.Schedule,
    devices: Devices,
    tokens_per_step: float,
    accumulate: int,
) -> Callable[[TrainState, Batch], tuple[TrainState, Sums]]:
    """Gradients are divided by the mean tokens per step, not by the batch's own.

    Batches hold texts of like length, so their own counts would weigh short texts more.
    """

    def gradients(shared: tuple[Params, PRNGKeyArray], batch: Batch) -> tuple[Params, Sums]:
        def of_slice(rows: Batch) -> tuple[Params, Sums]:
            return jax.grad(objective, has_aux=True)(shared[0], rows, shared[1])

        if accumulate == 1:
            return of_slice(batch)
        slices = jax.tree.map(lambda leaf: leaf.reshape(accumulate, -1, *leaf.shape[1:]), batch)
        shapes = jax.eval_shape(of_slice, jax.tree.map(lambda leaf: leaf[0], slices))
        return jax.lax.scan(
            lambda total, rows: (jax.tree.map(jnp.add, total, of_slice(rows)), None),
            jax.tree.map(jnp.zeros_like, shapes),
            slices,
        )[0]

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Sums]:
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)
        grads, sums = devices.sum_rows(gradients)((state.params, key), batch)
        grads = jax.tree.map(lambda grad: grad * (1 / tokens_per_step), grads)
        direction, optimiser_state = optimiser.update(grads, state.optimiser, state.params)
        rate = learning_rate(state.step)
        params = jax.tree.map(lambda old, change: old - rate * change, state.params, direction)
        return TrainState(state.step + 1, state.seed, params, optimiser_state), sums | {
            "learning_rate": rate
        }

    return step
