"""Examples in, texts out: batching around one compiled search."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from d2tjax.config.schema import Decode
from d2tjax.data.batch import END, UNKNOWN, SourceBatch
from d2tjax.data.batching import Sources, round_up
from d2tjax.data.example import digest
from d2tjax.data.features import Encoded, Features
from d2tjax.decoding.beam import beam_search
from d2tjax.decoding.sampling import sample
from d2tjax.decoding.settings import NO_HYPOTHESIS, Hypotheses, Knobs, Plan, Rows
from d2tjax.errors import D2TError
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.runtime.devices import Devices, Program, cores
from d2tjax.seams import Params

_SHORTEST_SOURCE_BUCKET = 32
# On a CPU each core searches this many hypotheses by itself. They fit its cache, and a short text
# waits for few long ones.
_HYPOTHESES_PER_CORE = 40


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    at_limit: bool
    """Whether `decode.max_length` ended the text, and not the model."""


class _Job(NamedTuple):
    """One row of a search: an example, and which of its samples."""

    example: int
    sample: int


def search(
    model: Seq2Seq, plan: Plan, shared: tuple[Params, Knobs], batch: tuple[SourceBatch, Rows]
) -> Hypotheses:
    """Encode and search. It is pure, so it runs under `jit`, `shard_map` and `pmap` alike."""
    (params, knobs), (source, rows) = shared, batch
    decoder, memories = model.bind_search(params, source)
    return (sample if plan.sample else beam_search)(decoder, memories, rows, plan, knobs)


class Generator:
    """Keeps its compiled searches, which serve any weights and any numeric settings."""

    def __init__(self, model: Seq2Seq, features: Features, devices: Devices) -> None:
        self._model, self._features, self._devices = model, features, devices
        self.programs: dict[Plan, Program] = {}

    @property
    def compile_seconds(self) -> float:
        return sum(program.compile_seconds for program in self.programs.values())

    def __call__(
        self, params: Params, examples: Sequence[Encoded], config: Decode, seed: int
    ) -> list[list[Candidate]]:
        """The candidates of each example, in order."""
        plan = Plan.of(config, config.max_length or self._usual_limit(config))
        if plan not in self.programs:
            mapped = self._devices.map_rows(functools.partial(search, self._model, plan))
            self.programs[plan] = Program(self._devices, mapped)
        program, shared = self.programs[plan], (params, Knobs.of(config, seed))

        sources = Sources(examples)
        order = np.argsort(sources.lengths, kind="stable").tolist()
        samples = config.samples if plan.sample else 1
        jobs = [_Job(example, number) for example in order for number in range(samples)]
        rows, workers = self._divide(len(jobs), config.batch_size, plan)

        def run(chunk: list[_Job]) -> list[list[Candidate]]:
            chosen = np.array([job.example for job in chunk])
            width = max(_SHORTEST_SOURCE_BUCKET, _power_of_two(sources.lengths[chosen].max()))
            members = [examples[index] for index in chosen]
            batch = sources.batch(chosen, rows, width), self._rows(members, chunk, rows, config)
            tokens, scores = map(np.asarray, program(shared, batch))
            return list(map(self._candidates, members, tokens, scores))

        chunks = [jobs[start : start + rows] for start in range(0, len(jobs), rows)]
        if len(chunks) > 1:
            with ThreadPoolExecutor(workers) as pool:
                found = list(pool.map(run, chunks))
        else:
            found = list(map(run, chunks))
        results: list[list[Candidate]] = [[] for _ in examples]
        for job, candidates in zip(jobs, (row for chunk in found for row in chunk), strict=True):
            results[job.example] += candidates
        return results

    def _usual_limit(self, config: Decode) -> int:
        return max(config.min_length, self._features.longest_target) * 5 // 4 + 4

    def _divide(self, jobs: int, batch_size: int, plan: Plan) -> tuple[int, int]:
        """The rows of each call, which the last call is padded to, and the calls run at once."""
        rows = min(batch_size, _power_of_two(jobs))
        if not self._devices.is_cpu or self._devices.count > 1:
            # A second call in flight keeps the devices busy while the host handles text.
            return round_up(rows, self._devices.count), 2
        rows = min(rows, max(1, _HYPOTHESES_PER_CORE // plan.hypotheses))
        return rows, min(cores(), batch_size // rows)

    def _rows(self, members: list[Encoded], chunk: list[_Job], rows: int, config: Decode) -> Rows:
        allowed = self._features.allowed(members, rows)
        allowed[:, UNKNOWN] = config.allow_unknown
        identity = np.zeros((rows, 2), np.uint32)
        if config.search == "sample":
            for row, (member, job) in enumerate(zip(members, chunk, strict=True)):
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


def _power_of_two(number: int) -> int:
    return 1 << (max(int(number), 1) - 1).bit_length()
