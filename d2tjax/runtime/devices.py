"""The one place that maps pure functions over devices."""

import functools
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from d2tjax.config.schema import Train
from d2tjax.errors import D2TError
from d2tjax.runtime import cpu, process

T = TypeVar("T")
_ROWS_PER_CORE = 16
ROWS = "rows"
"""The mesh's one axis. A batch's rows are split along it; everything else is replicated."""


class Devices:
    def __init__(
        self, devices: Sequence[Any], cpu_options: Mapping[str, Any] = cpu.OPTIONS
    ) -> None:
        self.count = len(devices)
        self.is_cpu = devices[0].platform == "cpu"
        self.is_one_cpu = self.is_cpu and self.count == 1
        self.mesh = Mesh(np.array(devices), (ROWS,))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.by_row = NamedSharding(self.mesh, PartitionSpec(ROWS))
        self.description = f"{self.count} x {devices[0].device_kind}"
        # Accelerators work in tiles, so padding up to one is free; a CPU pays for every position.
        self.length_multiple = 1 if self.is_cpu else 8
        self.compiler_options = dict(cpu_options) if self.is_cpu else {}

    @classmethod
    def first(cls, count: int | None = None) -> Self:
        """The first `count` devices that JAX sees, or all of them."""
        process.configure()
        visible = jax.devices()
        if count is not None and count > len(visible):
            raise D2TError(f"devices={count}, but JAX sees {len(visible)} ({visible[0].platform})")
        return cls(visible[:count])

    def for_training(self, config: Train) -> list["Devices"]:
        """Where the shares of a batch run: on one CPU, core by core if each gets enough rows."""
        count = cpu.cores()
        if self.is_one_cpu and config.batch_size // config.accumulate >= _ROWS_PER_CORE * count:
            return [_one_thread(index, for_search=False) for index in range(count)]
        return [self]

    def for_searches(self, count: int, is_large: bool) -> list["Devices"]:
        """Where each of `count` searches that run at once should run."""
        # Sharing out a product pays only if it is large and many cores are spare.
        if self.is_one_cpu and not (is_large and cpu.cores() >= 4 * count):
            return [_one_thread(index, for_search=True) for index in range(count)]
        return [self] * count

    def compute_type(self, precision: str, pays: bool = True) -> DTypeLike:
        """`auto` is bfloat16 where the hardware has it, if it `pays` for the work at hand."""
        if precision == "auto":
            has_bfloat16 = not self.is_cpu or cpu.has_bfloat16()
            precision = "bfloat16" if pays and has_bfloat16 else "float32"
        return jnp.dtype(precision)

    def replicate(self, tree: T) -> T:
        return jax.device_put(tree, self.replicated)

    def map_rows(self, function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
        """`function(shared, rows)` on each device's rows. Devices never wait for each other."""
        return self._shard_map(function, PartitionSpec(ROWS))

    def sum_rows(self, function: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
        """The sum over devices of `function(shared, rows)`."""
        return self._shard_map(lambda *args: jax.lax.psum(function(*args), ROWS), PartitionSpec())

    def _shard_map(self, function: Callable[..., T], out: PartitionSpec) -> Callable[..., T]:
        specs = PartitionSpec(), PartitionSpec(ROWS)
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=specs, out_specs=out, check_vma=False
        )


@functools.cache
def _one_thread(index: int, for_search: bool) -> Devices:
    return Devices(
        [cpu.one_thread_device(index)], cpu.SEARCH_OPTIONS if for_search else cpu.OPTIONS
    )


class Program:
    """`function(shared, rows)`, compiled once for each shape of `rows`, with that time counted."""

    # One at a time, so that a second worker finds the first one's program in the persistent cache.
    _lock = threading.Lock()

    def __init__(
        self, devices: Devices, function: Callable[[Any, Any], Any], donate: bool = False
    ) -> None:
        self._jitted = jax.jit(
            function,
            in_shardings=(devices.replicated, devices.by_row),
            donate_argnums=(0,) if donate else (),
            compiler_options=devices.compiler_options,
        )
        self.compiled: dict[tuple[Any, ...], jax.stages.Compiled] = {}
        self.compile_seconds = 0.0

    def __call__(self, shared: Any, rows: Any) -> Any:
        shape = _shape(rows)
        if shape not in self.compiled:
            self.compile(shared, [rows])
        return self.compiled[shape](shared, rows)

    def compile(self, shared: Any, batches: Iterable[Any]) -> None:
        """Compile for those of these batches' shapes that are new."""
        with self._lock:
            for rows in batches:
                if _shape(rows) not in self.compiled:
                    started = time.perf_counter()
                    self.compiled[_shape(rows)] = self._jitted.lower(shared, rows).compile()
                    self.compile_seconds += time.perf_counter() - started


def _shape(rows: Any) -> tuple[Any, ...]:
    return tuple(leaf.shape for leaf in jax.tree.leaves(rows))
