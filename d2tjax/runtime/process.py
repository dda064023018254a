"""Settings of the whole process that training and decoding want."""

import functools
import os

import jax

from d2tjax.runtime import cpu
from d2tjax.storage import cache_folder


@functools.cache
def configure() -> None:
    _cache_compiled_programs()
    if cpu.is_all_there_is():
        cpu.keep_freed_memory()


def _cache_compiled_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
