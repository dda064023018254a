"""SIGTERM and Ctrl-C ask training to save and end."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    signal = 0
    """The number of the signal, once one has come."""


@contextlib.contextmanager
def listening() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once. Only the main thread can be told of signals."""
    request = StopRequest()

    def note(number: int, _: Any) -> None:
        if request.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal = number

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in _SIGNALS if is_main}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def ending(number: int) -> BaseException:
    """What the signal would have done, had it not been put off."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
