"""What is particular to running on a CPU. None of it touches an accelerator's path."""

import ctypes
import functools
import importlib.util
import os
import platform
import re
from pathlib import Path
from typing import Any

import jax  # Before jaxlib, which would otherwise log every new client.
from jaxlib import xla_client

OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # It would make two kernels of every short sum, and small steps are bound by their kernel count.
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# A search's short sums are faster fused with their neighbours than as calls of a library.
SEARCH_OPTIONS = OPTIONS | {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
}

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER = -1


def is_all_there_is() -> bool:
    """Whether JAX has only the CPU, told without starting it."""
    plugins = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return not plugins or os.environ.get("JAX_PLATFORMS") == "cpu"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _info() -> str:
    info = Path("/proc/cpuinfo")
    return info.read_text() if info.exists() else ""


def has_bfloat16() -> bool:
    return "avx512_bf16" in _info()


def name() -> str:
    found = re.search(r"model name\s*: (.*)", _info())
    return found[1] if found else platform.machine()


@functools.cache
def one_thread_device(index: int) -> jax.Device:
    """A device with a single thread of its own.

    XLA hands even microseconds of work to another core, which costs small models up to a third of
    their speed. It sizes a client's thread pool from this variable, and has no other switch.
    """
    before = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    finally:
        del os.environ["PJRT_NPROC"]
        if before is not None:
            os.environ["PJRT_NPROC"] = before
    return client.devices()[0]


def keep_freed_memory() -> None:
    """XLA allocates a step's scratch memory anew on every call.

    By default glibc hands so large a block back to the kernel, and the next step spends a third of
    its time faulting the pages in again. Only the main arena can keep it, and threads pick their
    arena as they start, so this must come before JAX starts any.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _NEVER)
