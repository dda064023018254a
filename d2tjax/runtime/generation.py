"""Examples in, texts out: batching around one compiled search."""

import dataclasses
import functools
import itertools
import queue
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from d2tjax.config.schema import Decode
from d2tjax.data.batch import SourceBatch
from d2tjax.data.batching import source_batch
from d2tjax.data.encoded import Encoded
from d2tjax.data.features import Features
from d2tjax.decoding.refinement import EditPlan
from d2tjax.decoding.settings import Plan
from d2tjax.layers.weights import for_decoding, turned
from d2tjax.models.build import AnyModel
from d2tjax.runtime import hosts
from d2tjax.runtime.candidates import Candidate
from d2tjax.runtime.checker import Checker
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.editing import Editing
from d2tjax.runtime.faithful import search_faithfully
from d2tjax.runtime.program import Program
from d2tjax.runtime.reranking import Reranker
from d2tjax.runtime.scheduling import Call, Job, Load
from d2tjax.runtime.stepwise import Stepwise, search
from d2tjax.seams import Params, Read
from d2tjax.windows import in_groups

__all__ = ["Generator", "search"]

_MOST_MEMORY_BYTES = 2 << 30
_REQUESTS_KEPT = 3
_for_decoding = jax.jit(for_decoding, static_argnums=(1, 2))


class _Form(NamedTuple):
    """How a search holds its weights."""

    dtype: np.dtype
    is_turned: bool


class _Worker(NamedTuple):
    program: Program
    reader: Program | None
    form: _Form
    shared: tuple[Params, Any]
    """The weights and the knobs, on the program's devices."""


def _read(model: AnyModel, places: int | None, params: Params, source: SourceBatch) -> Read:
    """In the groups that the search itself would take, so that both round alike."""
    encode: Any = functools.partial(model.apply, {"params": params}, method="encode")
    return Read(source.ids, in_groups(encode, places, source))


class _Memories:
    """The encoder's results for one set of weights and examples, as many as fit."""

    def __init__(self, devices: Devices) -> None:
        self._on_host, self._owners, self._bytes = devices.is_one_cpu, (None, None), 0
        self._kept: dict[Hashable, Read] = {}

    def forget_unless(self, params: Params, examples: Any) -> None:
        if self._owners[0] is not params or self._owners[1] is not examples:
            self._owners, self._kept, self._bytes = (params, examples), {}, 0

    def of(self, call: Call, rounding: Hashable, read: Callable[[], Read]) -> Read:
        key = tuple(call.jobs), call.rows, rounding
        if key in self._kept:
            return self._kept[key]
        # Each core of a CPU is a device of its own, and any of them may take this call next.
        found = jax.device_get(read()) if self._on_host else read()
        self._bytes += sum(leaf.nbytes for leaf in jax.tree.leaves(found))
        if self._bytes <= _MOST_MEMORY_BYTES:
            self._kept[key] = found
        return found


class Generator:
    """Keeps its compiled searches, which serve any weights and any numeric settings."""

    def __init__(
        self,
        model: AnyModel,
        features: Features,
        devices: Devices,
        reranker: Reranker | None = None,
        checker: Checker | None = None,
        keeps_memories: bool = False,
    ) -> None:
        """With `keeps_memories`, calls for the same weights and examples encode only once."""
        self._memories = _Memories(devices) if keeps_memories else None
        self._model, self._features, self._devices = model, features, devices
        self.programs: dict[tuple[Hashable, _Form, Devices], Program] = {}
        self._reranker, self._checker, self._size = reranker, checker, 0
        self._params: Params = None
        self._forms: dict[_Form, Params] = {}
        self._placed: dict[object, list[_Worker]] = {}

    @property
    def compile_seconds(self) -> float:
        return sum(program.compile_seconds for program in self.programs.values())

    def __call__(
        self,
        params: Params,
        examples: Sequence[Encoded],
        config: Decode,
        seed: int,
        trace: bool = False,
        findings: bool = False,
    ) -> list[list[Candidate]]:
        """The candidates of each example, in order. Each host of a job decodes its share."""
        if self._memories:
            self._memories.forget_unless(params, examples)

        def of_share(share: Sequence[Encoded]) -> list[list[Candidate]]:
            def search(rows: Sequence[Encoded], settings: Decode) -> list[list[Candidate]]:
                return self._decode(params, rows, settings, seed, trace, is_first=rows is share)

            if self._checker is None or not (findings or config.check):
                return search(share, config)
            return search_faithfully(search, share, config, self._features, self._checker)

        faults = (example.source.fault for example in examples)
        return [
            [dataclasses.replace(Candidate.plain(""), fault=fault)] if fault else found
            for fault, found in zip(faults, hosts.divide(of_share, examples), strict=True)
        ]

    def _decode(
        self,
        params: Params,
        examples: Sequence[Encoded],
        config: Decode,
        seed: int,
        trace: bool,
        is_first: bool,
    ) -> list[list[Candidate]]:
        features = self._features
        method = (
            Editing(features, config, trace)
            if self._model.config.edits
            else Stepwise(features, config, self._load(params))
        )
        plan, (calls, _, count) = method.plan(examples, self._devices)
        idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers(params, method, config, seed, plan, count):
            idle.put(worker)

        def run(call: Call) -> list[list[Candidate]]:
            members = [examples[job.example] for job in call.jobs]
            source: SourceBatch | Read = source_batch(members, call.rows, call.width)
            rows = method.rows(members, call)
            worker = idle.get()
            try:
                if self._memories and worker.reader and is_first:
                    read = functools.partial(worker.reader, worker.shared[0], source)
                    source = self._memories.of(call, (worker.form, plan.places), read)
                results = list(map(np.asarray, worker.program(worker.shared, (source, rows))))
            finally:
                idle.put(worker)
            return list(map(method.candidates, members, *results, strict=False))

        if count > 1:
            with ThreadPoolExecutor(count) as threads:
                found = list(threads.map(run, calls))
        else:
            found = list(map(run, calls))
        jobs = itertools.chain.from_iterable(call.jobs for call in calls)
        by_job = dict(zip(jobs, itertools.chain.from_iterable(found), strict=True))
        candidates = [
            [each for number in range(method.samples) for each in by_job[Job(index, number)]]
            for index in range(len(examples))
        ]
        if self._reranker and config.rerank:
            candidates = self._reranker(examples, candidates, config.rerank)
        return [each[: config.texts_per_row] for each in candidates]

    def _load(self, params: Params) -> Load:
        self._size = self._size or sum(leaf.size for leaf in jax.tree.leaves(params))
        return Load.of(self._model.config, self._size)

    def _workers(
        self,
        params: Params,
        method: Stepwise | Editing,
        config: Decode,
        seed: int,
        plan: Plan | EditPlan,
        count: int,
    ) -> list[_Worker]:
        """Kept for the next call, which mostly asks for the same."""
        if self._params is not params:
            self._params, self._forms, self._placed = params, {}, {}
        if (request := (config, seed, plan, count)) in self._placed:
            return self._placed[request]
        if len(self._placed) == _REQUESTS_KEPT:
            self._placed = {}
        load = self._load(params)
        dtype = self._devices.compute_type(config.precision, pays=load.is_large)
        # The product of a single row reads the usual layout in order.
        is_single = isinstance(plan, Plan) and plan.hypotheses + plan.drafted == plan.places == 1
        is_turned = self._devices.is_cpu and dtype == np.float32 and not is_single
        weights = self._in_form(form := _Form(dtype, is_turned))
        workers = []
        # Turned weights split between cores by rows, so even a second core pays.
        splits_well = load.is_heavy or (load.is_large and is_turned)
        for devices in self._devices.for_searches(count, load.is_large, splits_well):
            program = self._program(plan, form, devices, method.function, plan)
            reader = None
            if self._memories:
                reader = self._program(("read", plan.places), form, devices, _read, plan.places)
            own = weights if devices is self._devices else jax.device_get(weights)
            shared = devices.replicate((own, method.knobs(seed)))
            workers.append(_Worker(program, reader, form, shared))
        self._placed[request] = workers
        return workers

    def _in_form(self, form: _Form) -> Params:
        if form not in self._forms:
            model, weights = self._model.config, self._params
            if form.dtype != np.float32 or model.lora:
                weights = _for_decoding(weights, form.dtype, model)
            self._forms[form] = turned(weights, model) if form.is_turned else weights
        return self._forms[form]

    def _program(
        self,
        name: Hashable,
        form: _Form,
        devices: Devices,
        function: Callable[..., Any],
        *static: Any,
    ) -> Program:
        if (name, form, devices) not in self.programs:
            mapped = devices.map_rows(functools.partial(function, self._model, *static))
            self.programs[name, form, devices] = Program(devices, mapped, products=form.dtype)
        return self.programs[name, form, devices]
