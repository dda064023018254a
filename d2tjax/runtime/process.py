"""Settings of the whole process that training and decoding want."""

import ctypes
import functools
import os
import platform

import jax

from d2tjax.storage import cache_folder

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@functools.cache
def configure() -> None:
    _cache_compiled_programs()
    # This must come before JAX starts its backends, and it changes only the CPU's: a program then
    # gets its memory in the calling thread, and only the main thread's heap can be kept.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu":
        _keep_freed_memory()


def _cache_compiled_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _keep_freed_memory() -> None:
    """XLA allocates a step's scratch memory anew on every call.

    By default glibc hands so large a block back to the kernel, and the next step spends a third of
    its time faulting the pages in again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
