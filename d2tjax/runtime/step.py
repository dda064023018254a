"""The training step: gradients on each device's rows, one all-reduce, one update."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int, UInt32

from d2tjax.config.schema import Train
from d2tjax.data.batch import AnyArray, Batch
from d2tjax.layers.weights import trainable, updated
from d2tjax.objectives.terms import Objective, Sums
from d2tjax.runtime.devices import Devices, Program
from d2tjax.runtime.optimiser import learning_rate, optimiser
from d2tjax.seams import Params

Gradients = tuple[Params, Sums]
Signals = Float[AnyArray, " devices"]
STOP = "stop"


class TrainState(NamedTuple):
    step: Int[AnyArray, ""]
    seed: UInt32[AnyArray, ""]
    """Held here, not as a constant, so that all seeds share one compiled step."""
    params: Params
    optimiser: optax.OptState


@dataclass(frozen=True)
class Update:
    """The two pure halves of a step."""

    objective: Objective
    optimiser: optax.GradientTransformation
    learning_rate: optax.Schedule
    tokens_per_step: float
    accumulate: int

    @classmethod
    def of(cls, objective: Objective, config: Train, steps: int, tokens_per_step: float) -> Self:
        rate = learning_rate(config, steps)
        return cls(objective, optimiser(config), rate, tokens_per_step, config.accumulate)

    def gradients(self, state: TrainState, batch: Batch) -> Gradients:
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)

        def loss(trained: Params, rows: Batch) -> tuple[jax.Array, Sums]:
            return self.objective(updated(state.params, trained), rows, key)

        def of_slice(rows: Batch) -> Gradients:
            return jax.grad(loss, has_aux=True)(trainable(state.params), rows)

        if self.accumulate == 1:
            return of_slice(batch)
        slices = jax.tree.map(
            lambda leaf: leaf.reshape(self.accumulate, -1, *leaf.shape[1:]), batch
        )
        shapes = jax.eval_shape(of_slice, jax.tree.map(lambda leaf: leaf[0], slices))
        return jax.lax.scan(
            lambda total, rows: (jax.tree.map(jnp.add, total, of_slice(rows)), None),
            jax.tree.map(jnp.zeros_like, shapes),
            slices,
        )[0]

    def apply(self, state: TrainState, *parts: Gradients) -> tuple[TrainState, Sums]:
        """Gradients are divided by the mean tokens per step, not by the batch's own.

        Batches hold texts of like length, so their own counts would weigh short texts more.
        """
        grads, sums = jax.tree.map(lambda first, *rest: sum(rest, first), *parts)
        grads = jax.tree.map(lambda grad: grad * (1 / self.tokens_per_step), grads)
        trained = trainable(state.params)
        direction, moments = self.optimiser.update(grads, state.optimiser, trained)
        rate = self.learning_rate(state.step)
        trained = jax.tree.map(lambda old, change: old - rate * change, trained, direction)
        after = TrainState(state.step + 1, state.seed, updated(state.params, trained), moments)
        return after, sums | {"learning_rate": rate}


def first_state(update: Update, params: Params, seed: int) -> TrainState:
    moments = jax.jit(update.optimiser.init)(trainable(params))
    return TrainState(np.int32(0), np.uint32(seed), params, moments)


def training_step(
    update: Update, devices: Devices, config: Train, state: TrainState
) -> "ShardedStep | _ByCore":
    """One compiled program over `devices`, unless a CPU's cores are to work apart."""
    if len(workers := devices.for_training(config)) > 1:
        return _ByCore(update, devices, workers)
    return ShardedStep(update, devices, devices.shardings(state, config.sharding == "sharded"))


class ShardedStep:
    """A host that wants to stop says so in the sums, so that all hosts hear at the same step."""

    def __init__(self, update: Update, devices: Devices, shardings: TrainState) -> None:
        def of_device(state: TrainState, rows: tuple[Batch, Signals]) -> Gradients:
            grads, sums = update.gradients(state, rows[0])
            return grads, sums | {STOP: rows[1].sum()}

        def step(state: TrainState, rows: tuple[Batch, Signals]) -> tuple[TrainState, Sums]:
            gradients = devices.sum_rows(of_device)(state._replace(optimiser=()), rows)
            after, sums = update.apply(state, gradients)
            return jax.lax.with_sharding_constraint(after, shardings), sums

        self.function, self._own_devices = step, devices.count // devices.hosts
        self.programs = [Program(devices, step, donate=True, shared=shardings)]

    def compile(self, state: TrainState, batches: Iterable[Batch]) -> None:
        self.programs[0].compile(state, (self.rows(batch) for batch in batches))

    def __call__(
        self, state: TrainState, batch: Batch, stop: bool = False
    ) -> tuple[TrainState, Sums]:
        return self.programs[0](state, self.rows(batch, stop))

    def rows(self, batch: Batch, stop: bool = False) -> tuple[Batch, Signals]:
        return batch, np.full(self._own_devices, stop, np.float32)


class _ByCore:
    """Each core takes its share of the rows. That beats sharing out every small operation."""

    def __init__(self, update: Update, devices: Devices, workers: list[Devices]) -> None:
        self.programs = [Program(worker, update.gradients) for worker in workers]
        self._apply = jax.jit(update.apply, compiler_options=devices.compiler_options)
        self._threads = ThreadPoolExecutor(len(workers))

    def compile(self, state: TrainState, batches: Iterable[Batch]) -> None:
        shares = [self._share(batch, 0) for batch in batches]
        for program in self.programs:
            program.compile(self._view(state), shares)

    def __call__(
        self, state: TrainState, batch: Batch, stop: bool = False
    ) -> tuple[TrainState, Sums]:
        view = self._view(state)

        def gradients(index: int) -> Gradients:
            return jax.tree.map(np.asarray, self.programs[index](view, self._share(batch, index)))

        state, sums = self._apply(state, *self._threads.map(gradients, range(len(self.programs))))
        return state, sums | {STOP: np.float32(stop)}

    def _view(self, state: TrainState) -> TrainState:
        return jax.tree.map(np.asarray, state._replace(optimiser=()))

    def _share(self, batch: Batch, index: int) -> Batch:
        return jax.tree.map(lambda leaf: np.split(leaf, len(self.programs))[index], batch)
