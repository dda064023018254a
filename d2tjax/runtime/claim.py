"""One trainer to a run folder. A dead trainer's claim stops nobody."""

import contextlib
import errno
import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from etils import epath

from d2tjax.errors import D2TError
from d2tjax.storage import is_bucket, write_whole

FILE = "claim"
BEAT_SECONDS = 5.0
_BEATS_MISSED = 3


@contextlib.contextmanager
def claim(folder: epath.Path) -> Iterator[Callable[[], None]]:
    """Gives a check, which raises if another trainer has taken the folder over."""
    path, is_new = folder / FILE, not folder.exists()
    with contextlib.ExitStack() as stack:
        if not is_bucket(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if is_new:
                stack.callback(_remove_if_empty, folder)
        if not is_bucket(folder) and _lock(path, stack):
            yield lambda: None
        else:
            yield stack.enter_context(_beating(path))


def _remove_if_empty(folder: epath.Path) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _owner() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _taken(path: epath.Path, content: str) -> D2TError:
    owner = content.partition(";")[0] or "another process"
    return D2TError(
        f"{path.parent} is being trained by {owner}; stop that, or choose another --out"
    )


def _lock(path: epath.Path, stack: contextlib.ExitStack) -> bool:
    """The system drops the lock when its process dies. False where the file system has no locks."""
    file = stack.enter_context(open(path, "a+"))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _taken(path, _read(path)) from None
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            return False
        raise
    if not path.exists() or not os.path.samestat(os.stat(path), os.fstat(file.fileno())):
        # Its holder removed the file just after we opened it.
        return _lock(path, stack)
    stack.callback(path.unlink, missing_ok=True)
    file.truncate(0)
    print(_owner(), end="", file=file, flush=True)
    return True


def _read(path: epath.Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


@contextlib.contextmanager
def _beating(path: epath.Path) -> Iterator[Callable[[], None]]:
    """The holder keeps rewriting the file. Only changes count, so no two clocks need agree."""
    if before := _read(path):
        for _ in range(_BEATS_MISSED):
            time.sleep(BEAT_SECONDS)
            if _read(path) not in (before, ""):
                raise _taken(path, before)
    token, ended = f"{_owner()};{uuid.uuid4().hex}", threading.Event()

    def check() -> None:
        if not (content := _read(path)).startswith(token):
            raise _taken(path, content)

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError, D2TError):
                check()
                write_whole(path, f"{token};{time.time()}")

    write_whole(path, token)
    # Of two trainers that start together, the one that wrote last keeps the folder.
    time.sleep(BEAT_SECONDS / 5)
    check()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(OSError, D2TError):
            check()
            path.unlink()
