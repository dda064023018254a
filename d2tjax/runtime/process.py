"""Settings of the whole process that training and decoding want."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator

import jax
from jax.experimental.compilation_cache import compilation_cache

from d2tjax.runtime import cpu, hosts
from d2tjax.storage import cache_folder


@functools.cache
def configure() -> None:
    _cache_compiled_programs()
    if cpu.is_all_there_is():
        cpu.keep_freed_memory()
    hosts.join()


def _cache_compiled_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextlib.contextmanager
def nothing_compiled() -> Iterator[None]:
    """An empty cache for a while, so that compile times are those of a first use."""
    usual = jax.config.values["jax_compilation_cache_dir"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            _cache_in(folder)
            yield
        finally:
            _cache_in(usual)


def _cache_in(folder: str) -> None:
    compilation_cache.reset_cache()
    compilation_cache.set_cache_dir(folder)
