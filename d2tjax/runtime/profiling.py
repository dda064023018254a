"""A profiler trace of a few training steps."""

import contextlib
import tempfile
from collections.abc import Iterator

import jax
from etils import epath

from d2tjax.messages import log
from d2tjax.storage import copy_tree

STEPS = 5


@contextlib.contextmanager
def traced(folder: epath.Path) -> Iterator[None]:
    """Written locally first, because the profiler cannot reach every kind of bucket."""
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch):
            yield
        copy_tree(epath.Path(scratch), folder)
    log.info(f"wrote a trace to {folder}; open it with xprof or Perfetto")
