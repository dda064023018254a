"""The one place that maps pure functions over devices, and that knows what suits each backend."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from d2tjax.errors import D2TError
from d2tjax.runtime import process

T = TypeVar("T")
ROWS = "rows"
"""The mesh's one axis. A batch's rows are split along it; everything else is replicated."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Devices:
    def __init__(self, count: int | None = None) -> None:
        process.configure()
        visible = jax.devices()
        if count is not None and count > len(visible):
            raise D2TError(f"devices={count}, but JAX sees {len(visible)} ({visible[0].platform})")
        self.count = count or len(visible)
        self.is_cpu = visible[0].platform == "cpu"
        self.mesh = Mesh(np.array(visible[: self.count]), (ROWS,))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.by_row = NamedSharding(self.mesh, PartitionSpec(ROWS))
        self.description = f"{self.count} x {visible[0].device_kind}"
        # Accelerators work in tiles, so padding up to one is free; a CPU pays for every position.
        self.length_multiple = 1 if self.is_cpu else 8
        self.compiler_options = {"xla_cpu_prefer_vector_width": 512} if self.is_cpu else {}

    def compute_type(self, precision: str) -> DTypeLike:
        if precision == "auto":
            precision = "float32" if self.is_cpu else "bfloat16"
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


class Program:
    """`function(shared, rows)`, compiled once for each shape of `rows`, with that time counted."""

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
        self._lock = threading.Lock()

    def __call__(self, shared: Any, rows: Any) -> Any:
        shape = _shape(rows)
        if shape not in self.compiled:
            self.compile(shared, [rows])
        return self.compiled[shape](shared, rows)

    def compile(self, shared: Any, batches: Iterable[Any]) -> None:
        """Compile for those of these shapes that are new, several at a time."""
        with self._lock, ThreadPoolExecutor(cores()) as pool:
            started = time.perf_counter()
            new = {_shape(rows): rows for rows in batches if _shape(rows) not in self.compiled}
            jobs = [pool.submit(self._jitted.lower(shared, rows).compile) for rows in new.values()]
            self.compiled.update(zip(new, (job.result() for job in jobs), strict=True))
            self.compile_seconds += time.perf_counter() - started


def _shape(rows: Any) -> tuple[Any, ...]:
    return tuple(leaf.shape for leaf in jax.tree.leaves(rows))
