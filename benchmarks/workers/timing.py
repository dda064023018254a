"""How every side's decoding is timed. It runs in each peer's own environment."""

import time
from collections.abc import Callable, Sequence
from typing import Any

Decode = Callable[[list[Any]], list[str]]
_TRIAL_ROWS = 64
_LEAST_SECONDS = 2


def _timed(decode: Decode, rows: list[Any]) -> tuple[float, list[str]]:
    started = time.perf_counter()
    outputs = decode(rows)
    return time.perf_counter() - started, outputs


def measure(settings: Sequence[Decode], rows: list[Any]) -> dict[str, Any]:
    """Texts per second after warm-up, with whichever of `settings` is fastest in a trial."""
    trial = rows[:: max(1, len(rows) // _TRIAL_ROWS)]
    decode = min(settings, key=lambda each: min(_timed(each, trial)[0] for _ in range(2)))
    seconds, passes = 0.0, 0
    while seconds < _LEAST_SECONDS:
        took, outputs = _timed(decode, rows)
        seconds, passes = seconds + took, passes + 1
    return {"value": passes * len(rows) / seconds, "outputs": outputs}


def one_at_a_time(decode: Decode) -> Decode:
    return lambda rows: [decode([row])[0] for row in rows]
