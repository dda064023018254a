"""Examples in, texts out: batching around one compiled search."""

import functools
import itertools
import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Int

from d2tjax.config.schema import Decode
from d2tjax.data.batch import END, UNKNOWN, SourceBatch
from d2tjax.data.batching import Sources
from d2tjax.data.example import digest
from d2tjax.data.features import Encoded, Features
from d2tjax.decoding import pool
from d2tjax.decoding.beam import BeamSearch
from d2tjax.decoding.sampling import Sampling
from d2tjax.decoding.settings import NO_HYPOTHESIS, Hypotheses, Knobs, Plan, Rows
from d2tjax.errors import D2TError
from d2tjax.layers.linear import with_precision
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.runtime.devices import Devices, Program
from d2tjax.runtime.scheduling import Call, Job, schedule
from d2tjax.seams import Params

# From about here on, a step takes longer to read the weights than to launch its kernels.
_LARGE_MODEL_WEIGHTS = 5_000_000
_with_precision = jax.jit(with_precision, static_argnums=1)


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    at_limit: bool
    """Whether `decode.max_length` ended the text, and not the model."""


class _Worker(NamedTuple):
    program: Program
    shared: tuple[Params, Knobs]
    """On the program's devices."""


def search(
    model: Seq2Seq, plan: Plan, shared: tuple[Params, Knobs], batch: tuple[SourceBatch, Rows]
) -> Hypotheses:
    """Encode and search. It is pure, so it runs under `jit`, `shard_map` and `pmap` alike."""
    (params, knobs), (source, rows) = shared, batch
    kind = Sampling if plan.sample else BeamSearch
    return pool.run(kind(plan, knobs), model.stepper(params), source, rows, plan)


class Generator:
    """Keeps its compiled searches, which serve any weights and any numeric settings."""

    def __init__(self, model: Seq2Seq, features: Features, devices: Devices) -> None:
        self._model, self._features, self._devices = model, features, devices
        self.programs: dict[tuple[Plan, DTypeLike, Devices], Program] = {}
        self._latest: tuple[Params, object, list[_Worker]] | None = None

    @property
    def compile_seconds(self) -> float:
        return sum(program.compile_seconds for program in self.programs.values())

    def __call__(
        self, params: Params, examples: Sequence[Encoded], config: Decode, seed: int
    ) -> list[list[Candidate]]:
        """The candidates of each example, in order."""
        usual_limit = max(config.min_length, self._features.longest_target) * 5 // 4 + 4
        plan = Plan.of(config, config.max_length or usual_limit)
        lengths = [len(example.ids) for example in examples]
        samples = config.samples if plan.sample else 1
        calls, places, count = schedule(
            lengths, samples, plan.hypotheses, config.batch_size, self._devices
        )
        idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers(params, config, seed, plan._replace(places=places), count):
            idle.put(worker)

        def run(call: Call) -> list[list[Candidate]]:
            members = [examples[job.example] for job in call.jobs]
            source = Sources(members).batch(np.arange(len(members)), call.rows, call.width)
            rows = self._rows(members, call, config)
            worker = idle.get()
            try:
                tokens, scores = map(np.asarray, worker.program(worker.shared, (source, rows)))
            finally:
                idle.put(worker)
            return list(map(self._candidates, members, tokens, scores))

        if count > 1:
            with ThreadPoolExecutor(count) as threads:
                found = list(threads.map(run, calls))
        else:
            found = list(map(run, calls))
        jobs = itertools.chain.from_iterable(call.jobs for call in calls)
        by_job = dict(zip(jobs, itertools.chain.from_iterable(found), strict=True))
        return [
            [candidate for number in range(samples) for candidate in by_job[Job(index, number)]]
            for index in range(len(examples))
        ]

    def _workers(
        self, params: Params, config: Decode, seed: int, plan: Plan, count: int
    ) -> list[_Worker]:
        """Kept for the next call, which mostly asks for the same."""
        latest, request = self._latest, (config, seed, plan, count)
        if latest is not None and latest[0] is params and latest[1] == request:
            return latest[2]
        is_large = sum(leaf.size for leaf in jax.tree.leaves(params)) > _LARGE_MODEL_WEIGHTS
        dtype = self._devices.compute_type(config.precision, pays=is_large)
        weights = params if dtype == np.float32 else _with_precision(params, dtype)
        workers = []
        for devices in self._devices.for_searches(count, is_large):
            if (plan, dtype, devices) not in self.programs:
                mapped = devices.map_rows(functools.partial(search, self._model, plan))
                self.programs[plan, dtype, devices] = Program(devices, mapped)
            own = weights if devices is self._devices else jax.device_get(weights)
            shared = devices.replicate((own, Knobs.of(config, seed)))
            workers.append(_Worker(self.programs[plan, dtype, devices], shared))
        self._latest = params, request, workers
        return workers

    def _rows(self, members: list[Encoded], call: Call, config: Decode) -> Rows:
        allowed = self._features.allowed(members, call.rows)
        allowed[:, UNKNOWN] = config.allow_unknown
        identity = np.zeros((call.rows, 2), np.uint32)
        if config.search == "sample":
            for row, (member, job) in enumerate(zip(members, call.jobs, strict=True)):
                content = digest((member.source.records, member.source.placeholders))
                identity[row] = int(content[:8], 16), job.sample
        return Rows(allowed, identity)

    def _candidates(
        self, example: Encoded, tokens: Int[np.ndarray, "K T"], scores: np.ndarray
    ) -> list[Candidate]:
        candidates = []
        for ids, score in zip(tokens.tolist(), scores.tolist(), strict=True):
            if score > NO_HYPOTHESIS:
                length = ids.index(END)
                text = self._features.decode(ids[:length], example)
                candidates.append(Candidate(text, score, at_limit=length == len(ids) - 1))
        if not candidates:
            raise D2TError(
                f"{example.place}: no text satisfies decode.min_length and decode.block_ngrams"
            )
        return candidates
