"""Batches of a few fixed shapes, each a pure function of the seed and the step."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from d2tjax.config.schema import Train
from d2tjax.data.batch import END, PAD, Batch, SourceBatch
from d2tjax.data.features import Encoded

# A target token costs about twice a source token: it also pays for attention and the output layer.
_TARGET_COST = 2
_CANDIDATE_LENGTHS = 32


class Shape(NamedTuple):
    rows: int
    source: int
    target: int


class Pool(NamedTuple):
    """Made examples, of which each epoch draws some."""

    examples: Sequence[Encoded]
    per_pair: float
    """The draws for each pair that is not made."""


class _Bucket(NamedTuple):
    shape: Shape
    own: Int[np.ndarray, " N"]
    extras: list[tuple[Int[np.ndarray, " M"], int]]
    """The pairs of each pool, and the number that an epoch takes."""
    batches: int


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class Ragged:
    """Sequences of unequal length in one flat array."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        self.lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        self._starts = np.cumsum(self.lengths) - self.lengths
        self.values = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)

    def pad(self, chosen: Int[np.ndarray, " N"], rows: int, width: int) -> Int[np.ndarray, "B T"]:
        """The `chosen` sequences, padded to `width` and followed by empty rows."""
        columns = np.arange(width)
        values = self.values.take(self._starts[chosen, None] + columns, mode="clip")
        padded = np.full((rows, width), PAD, np.int32)
        padded[: len(chosen)] = np.where(columns < self.lengths[chosen, None], values, PAD)
        return padded


class Sources:
    """The sources of encoded examples, ready to be cut into batches."""

    def __init__(self, examples: Sequence[Encoded]) -> None:
        self._columns = [
            Ragged([getattr(example, name) for example in examples]) for name in SourceBatch._fields
        ]
        self.lengths = self._columns[0].lengths

    def batch(self, chosen: Int[np.ndarray, " N"], rows: int, width: int) -> SourceBatch:
        return SourceBatch(*(column.pad(chosen, rows, width) for column in self._columns))


def choose_buckets(
    lengths: Int[np.ndarray, "N 2"], count: int
) -> tuple[Int[np.ndarray, "buckets 2"], Int[np.ndarray, " N"]]:
    """At most `count` (source, target) lengths that waste little padding, and each pair's bucket.

    The largest lengths are always a bucket. Each other one is in turn set to the best candidate.
    """
    quantiles = np.linspace(0, 1, _CANDIDATE_LENGTHS + 1) ** 0.5
    grids = [np.unique(np.quantile(side, quantiles, method="higher")) for side in lengths.T]
    cell_of = np.ravel_multi_index(
        [np.searchsorted(grid, side) for grid, side in zip(grids, lengths.T, strict=True)],
        [len(grid) for grid in grids],
    )
    cells = np.array(list(itertools.product(*grids)))
    pairs_in_cell = np.bincount(cell_of, minlength=len(cells))
    fits = (cells[:, None] >= cells[None]).all(-1)
    cost = np.where(fits, (cells @ [1, _TARGET_COST])[:, None], np.inf)

    chosen = np.full(count, len(cells) - 1)
    for slot in list(range(1, count)) * 5:
        without = cost[np.delete(chosen, slot)].min(0)
        chosen[slot] = (np.minimum(cost, without) @ pairs_in_cell).argmin()
    used, bucket_of = np.unique(chosen[cost[chosen].argmin(0)][cell_of], return_inverse=True)
    return cells[used], bucket_of


class Batches:
    """Every (source, reference) pair once per epoch, and a new draw from each of `pools`.

    Which pairs a step holds never depends on `row_multiple` or `length_multiple`: they only add
    padding, so that any number of devices sees the same data.
    """

    def __init__(
        self,
        examples: Sequence[Encoded],
        config: Train,
        seed: int,
        row_multiple: int = 1,
        length_multiple: int = 1,
        pools: Sequence[Pool] = (),
    ) -> None:
        self._seed = seed
        groups = [examples, *(pool.examples for pool in pools)]
        own_pairs, *sizes = (sum(len(each.targets) for each in group) for group in groups)
        group_of = np.repeat(np.arange(len(groups)), [own_pairs, *sizes])
        drawn = [
            min(1.0, pool.per_pair * own_pairs / max(1, size))
            for pool, size in zip(pools, sizes, strict=True)
        ]
        examples = list(itertools.chain(*groups))
        self._sources = Sources(examples)
        self._targets = Ragged([target for example in examples for target in example.targets])
        self._source_of = np.repeat(np.arange(len(examples)), [len(e.targets) for e in examples])
        lengths = np.stack([self._sources.lengths[self._source_of], self._targets.lengths], axis=1)
        self._drafts = None
        if any(example.source.draft for example in examples):
            self._drafts = Ragged([[*e.start, END] if e.source.draft else [] for e in examples])
            lengths[:, 1] = np.maximum(lengths[:, 1], self._drafts.lengths[self._source_of])

        def capacity(target_length: float) -> int:
            if config.batch_tokens is None:
                return config.batch_size
            return max(1, int(config.batch_tokens // target_length))

        # A bucket costs a compilation, which only pays when it fills several batches.
        pairs_per_epoch = own_pairs + int(np.dot(drawn, sizes))
        full_batches = pairs_per_epoch // capacity(lengths[:, 1].mean())
        buckets, bucket_of = choose_buckets(lengths, min(config.buckets, 1 + full_batches // 16))
        self._buckets: list[_Bucket] = []
        for index, widths in enumerate(buckets.tolist()):
            members = np.flatnonzero(bucket_of == index)
            own, *others = (members[group_of[members] == group] for group in range(len(groups)))
            extras = [
                (pairs, math.ceil(share * len(pairs)))
                for pairs, share in zip(others, drawn, strict=True)
            ]
            taken = len(own) + sum(draws for _, draws in extras)
            rows = min(capacity(widths[1]), taken)
            padded = (round_up(length, length_multiple) for length in widths)
            shape = Shape(round_up(rows, row_multiple), *padded)
            self._buckets.append(_Bucket(shape, own, extras, -(-taken // rows)))
        self.shapes = [bucket.shape for bucket in self._buckets]
        self.steps_per_epoch = sum(bucket.batches for bucket in self._buckets)
        tokens = np.bincount(group_of, self._targets.lengths, len(groups)) @ [1, *drawn]
        self.tokens_per_step = float(tokens) / self.steps_per_epoch
        self._epoch = functools.lru_cache(maxsize=1)(self._plan_epoch)

    def at(self, step: int) -> Batch:
        return self._batch(*self._plan(step))

    def shape_at(self, step: int) -> Shape:
        return self._plan(step)[0]

    def blank(self, shape: Shape) -> Batch:
        """A batch of padding, to compile for."""
        return self._batch(shape, np.zeros(0, int))

    def _batch(self, shape: Shape, pairs: Int[np.ndarray, " N"]) -> Batch:
        chosen = self._source_of[pairs]
        return Batch(
            self._sources.batch(chosen, shape.rows, shape.source),
            self._targets.pad(pairs, shape.rows, shape.target),
            np.arange(shape.rows, dtype=np.int32),
            self._drafts and self._drafts.pad(chosen, shape.rows, shape.target),
        )

    def _plan(self, step: int) -> tuple[Shape, Int[np.ndarray, " N"]]:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[index]

    def _plan_epoch(self, epoch: int) -> list[tuple[Shape, Int[np.ndarray, " N"]]]:
        # NumPy keeps this generator's stream fixed across versions, which exact resume needs.
        random = np.random.RandomState([self._seed, epoch])
        plan = []
        for shape, own, extras, batches in self._buckets:
            chosen = [random.permutation(pairs)[:draws] for pairs, draws in extras]
            members = random.permutation(np.concatenate([own, *chosen]))
            plan += [(shape, pairs) for pairs in np.array_split(members, batches)]
        return [plan[index] for index in random.permutation(len(plan))]
