"""A command that is one process of a job."""

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Iterator

from d2tjax.runtime import hosts, process

_LAST_WORDS_SECONDS = 1


def join() -> None:
    """Results come from the leader alone. The libraries that connect hosts print there too."""
    sys.stdout.flush()
    results = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    process.configure()
    if hosts.is_leader():
        sys.stdout = results


@contextlib.contextmanager
def ending_alone() -> Iterator[None]:
    """At exit JAX waits for all hosts, for minutes. One that has failed must not."""
    try:
        yield
    except SystemExit as end:
        if end.code:
            _exit_now(end.code)
        raise
    except Exception:
        _exit_now(traceback.format_exc())


def _exit_now(code: str | int) -> None:
    if isinstance(code, str):
        print(code, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    # Hosts that end for the same reason get to say so, before the leader's end brings them down.
    time.sleep(_LAST_WORDS_SECONDS)
    os._exit(code if isinstance(code, int) else 1)
