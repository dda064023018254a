"""The one place that maps pure functions over devices."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from d2tjax.config.parts import RecurrentEncoder
from d2tjax.config.schema import Stage, Train
from d2tjax.errors import D2TError
from d2tjax.runtime import cpu, hosts, process
from d2tjax.runtime.utilisation import matrix_rate

_ROWS_PER_CORE, _SLICE_TOKENS = 16, 2000
ROWS = "rows"
"""The mesh's one axis. A batch's rows are split along it; all else may be replicated."""


class Devices:
    def __init__(
        self, devices: Sequence[Any], cpu_options: Mapping[str, Any] = cpu.OPTIONS
    ) -> None:
        self.count = len(devices)
        self.is_cpu = devices[0].platform == "cpu"
        self.is_one_cpu = self.is_cpu and self.count == 1
        self.hosts = len({device.process_index for device in devices})
        self.mesh = Mesh(np.array(devices), (ROWS,))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.by_row = NamedSharding(self.mesh, PartitionSpec(ROWS))
        self.description = f"{self.count} x {devices[0].device_kind}"
        # Accelerators work in tiles, so padding up to one is free; a CPU pays for every position.
        self.length_multiple = 1 if self.is_cpu else 8
        # The host prepares steps ahead, so that the devices never wait for it. A lone CPU has no
        # time to gain, and would hold the scratch memory of each waiting step.
        self.steps_ahead = 0 if self.is_one_cpu else 2
        self.compiler_options = dict(cpu_options) if self.is_cpu else {}

    @classmethod
    def first(cls, count: int | None = None) -> Self:
        """The first `count` devices of this host, or all of them."""
        process.configure()
        visible = jax.local_devices()
        if count is not None and hosts.count() > 1:
            raise D2TError("devices would have no effect: a job of several hosts uses them all")
        if count is not None and count > len(visible):
            raise D2TError(f"devices={count}, but JAX sees {len(visible)} ({visible[0].platform})")
        return cls(visible[:count])

    def with_other_hosts(self) -> Devices:
        """Host by host, so that each host's rows of a batch lie together."""
        if hosts.count() == 1:
            return self
        everyone = sorted(jax.devices(), key=lambda device: device.process_index)
        if len(everyone) != self.count * hosts.count():
            raise D2TError(f"this host has {self.count} devices, and others have another number")
        return Devices(everyone)

    @property
    def share(self) -> tuple[int, int]:
        """Which part of a batch this host feeds, and of how many."""
        return (hosts.index() if self.hosts > 1 else 0), self.hosts

    def for_training(self, config: Train) -> list[Devices]:
        """Where the shares of a batch run: on one CPU, core by core if each gets enough rows."""
        count = cpu.cores()
        if self.is_one_cpu and config.batch_size // config.accumulate >= _ROWS_PER_CORE * count:
            return [_one_thread(index, for_search=False) for index in range(count)]
        return [self]

    def slice_tokens(self, stage: Stage) -> int | None:
        """A CPU takes long rows a few at a time, so that their attention stays in its caches.

        A recurrent network needs many rows to fill each step, and some losses compare the rows.
        """
        model = stage.model
        is_recurrent = model.attention or isinstance(model.encoder, RecurrentEncoder)
        fits = self.is_cpu and not (is_recurrent or stage.samples or model.assistant)
        return _SLICE_TOKENS if fits and not model.has_critic else None

    def peak_flops(self, config: Train, at_once: int) -> float:
        """Of one device, or of `at_once` cores that work apart."""
        first = (self.for_training(config)[0] if at_once > 1 else self).mesh.local_devices[0]
        return at_once * matrix_rate(first, self.compute_type(config.precision))

    def for_searches(self, count: int, is_large: bool, splits_well: bool) -> list[Devices]:
        """Where each of `count` searches that run at once should run."""
        # Sharing out a product pays only if it is large and many cores are spare.
        shares = (is_large and cpu.cores() >= 4 * count) or (splits_well and cpu.cores() > count)
        if self.is_one_cpu and not shares:
            return [_one_thread(index, for_search=True) for index in range(count)]
        return [self._searching] * count

    @functools.cached_property
    def _searching(self) -> Devices:
        return Devices(list(self.mesh.devices), cpu.SEARCH_OPTIONS) if self.is_one_cpu else self

    def compute_type(self, precision: str, pays: bool = True) -> np.dtype:
        """`auto` is bfloat16 where the hardware has it, if it `pays` for the work at hand."""
        if precision == "auto":
            has_bfloat16 = not self.is_cpu or cpu.has_bfloat16()
            precision = "bfloat16" if pays and has_bfloat16 else "float32"
        return jnp.dtype(precision)

    def replicate[T](self, tree: T) -> T:
        return jax.device_put(tree, self.replicated)

    def shardings(self, tree: Any, sharded: bool) -> Any:
        """If `sharded`, each matrix is split along its first axis that the devices divide."""

        def of(leaf: Any) -> NamedSharding:
            axes = [axis for axis, size in enumerate(leaf.shape) if size % self.count == 0]
            if not (sharded and leaf.ndim > 1 and axes):
                return self.replicated
            return NamedSharding(self.mesh, PartitionSpec(*[None] * axes[0], ROWS))

        return jax.tree.map(of, tree)

    def place[T](self, tree: T, sharded: bool = False) -> T:
        """From arrays that are the same on every host."""

        def put(leaf: Any, sharding: NamedSharding) -> jax.Array:
            whole = np.asarray(leaf)
            return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part])

        return jax.tree.map(put, tree, self.shardings(tree, sharded))

    def to_host[T](self, tree: T) -> T:
        """Whole, on every host. All of them must ask."""
        if self.hosts > 1:
            tree = jax.jit(_unchanged, out_shardings=self.replicated)(tree)
        return jax.device_get(tree)

    def spread[T](self, rows: T) -> T:
        """The batch of all hosts, from this host's rows of it."""
        if hosts.count() == 1:
            return rows
        if self.hosts == 1:
            # With several processes, JAX does not split NumPy arguments by itself.
            return jax.device_put(rows, self.by_row)
        return jax.tree.map(
            functools.partial(jax.make_array_from_process_local_data, self.by_row), rows
        )

    def map_rows[T](self, function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
        """`function(shared, rows)` on each device's rows. Devices never wait for each other."""
        return self._shard_map(function, PartitionSpec(ROWS))

    def sum_rows[T](self, function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
        """The sum over devices of `function(shared, rows)`."""
        return self._shard_map(lambda *args: jax.lax.psum(function(*args), ROWS), PartitionSpec())

    def _shard_map[T](self, function: Callable[..., T], out: PartitionSpec) -> Callable[..., T]:
        specs = PartitionSpec(), PartitionSpec(ROWS)
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=specs, out_specs=out, check_vma=False
        )


def _unchanged[T](tree: T) -> T:
    return tree


@functools.cache
def _one_thread(index: int, for_search: bool) -> Devices:
    return Devices(
        [cpu.one_thread_device(index)], cpu.SEARCH_OPTIONS if for_search else cpu.OPTIONS
    )
