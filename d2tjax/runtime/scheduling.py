"""How the rows to decode are dealt out to calls of a compiled search."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from d2tjax.data.batching import round_up
from d2tjax.runtime.cpu import cores
from d2tjax.runtime.devices import Devices

_SHORTEST_SOURCE_BUCKET = 16
# On a CPU, each core runs a search of its own over about this many hypotheses, while further rows
# wait in its queue.
_HYPOTHESES_PER_CORE = 40
_QUEUE_ROWS = 256
_HEAVY_ROWS = 8


class Job(NamedTuple):
    """One row of a search: an example, and which of its samples."""

    example: int
    sample: int


class Call(NamedTuple):
    """Jobs, and the shape that they are padded to."""

    jobs: list[Job]
    rows: int
    width: int


class Schedule(NamedTuple):
    calls: list[Call]
    places: int
    """The rows that a device searches at a time."""
    workers: int
    """The calls that run at once."""


def schedule(
    lengths: Sequence[int],
    samples: int,
    hypotheses: int,
    batch_size: int,
    devices: Devices,
    queue_rows: int = _QUEUE_ROWS,
    is_heavy: bool = False,
) -> Schedule:
    """All the calls of one length bucket have one shape, the last short one included.

    For a model that `is_heavy`, wasted work costs a CPU more than further compilations do.
    """
    total, is_heavy = len(lengths) * samples, is_heavy and devices.is_one_cpu
    rows = min(batch_size, power_of_two(total))
    if devices.is_one_cpu:
        most = max(1, _HYPOTHESES_PER_CORE // hypotheses)
        workers = min(cores(), -(-rows // (_HEAVY_ROWS if is_heavy else most)))
        places = min(most, rows // workers)
    else:
        # A second call in flight keeps the devices busy while the host handles text.
        places, workers = round_up(rows, devices.count) // devices.count, 2

    buckets: dict[int, list[Job]] = defaultdict(list)
    width = 0
    # Long sources go first, so that the last rows to finish are short ones.
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not (is_heavy and width and len(buckets[width]) % places):
            width = _width(lengths[index], is_heavy)
        buckets[width] += (Job(index, number) for number in range(samples))
    calls: list[Call] = []
    for width, jobs in buckets.items():
        size = places * devices.count
        if devices.is_one_cpu and total > places * workers:
            # Dealt like cards, so that all workers have as much to do.
            size, most = max(size, queue_rows), -(-len(jobs) // size)
            hands = min(round_up(-(-len(jobs) // size), workers), most)
            calls += (Call(jobs[hand::hands], size, width) for hand in range(hands))
        else:
            calls += (Call(jobs[at : at + size], size, width) for at in range(0, len(jobs), size))
    return Schedule(calls, places, min(workers, len(calls)))


def _width(length: int, is_fine: bool) -> int:
    width = max(_SHORTEST_SOURCE_BUCKET, power_of_two(length))
    between = width * 3 // 4
    return between if is_fine and length <= between > 2 * _SHORTEST_SOURCE_BUCKET else width


def power_of_two(number: int) -> int:
    return 1 << (max(number, 1) - 1).bit_length()
