"""The one training loop: it takes a stage from its latest checkpoint to its final weights."""

import contextlib
import math
import time
from typing import Any

import jax
import numpy as np

from d2tjax.config.schema import Stage
from d2tjax.data.batching import Batches
from d2tjax.messages import log
from d2tjax.objectives.terms import Objective, Sums
from d2tjax.runtime.checkpoints import Checkpoints
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.journal import Journal
from d2tjax.runtime.step import TrainState, Update, first_state, training_step
from d2tjax.runtime.validation import Validation, Validator, has_stalled, ranked
from d2tjax.seams import Params

# The host prepares this many steps ahead, so the devices never wait for it.
_STEPS_AHEAD = 2


class Loop:
    def __init__(
        self,
        stage: Stage,
        objective: Objective,
        batches: Batches,
        validator: Validator | None,
        run: RunFolder,
        devices: Devices,
    ) -> None:
        self._name, self._config = stage.name, stage.train
        self._batches, self._validator, self._devices = batches, validator, devices
        self._run, self._folder = run, run.stage(stage.name)
        config = stage.train
        planned = max(config.min_steps, math.ceil(config.epochs * batches.steps_per_epoch))
        self._last_step = min(planned, config.steps or planned)
        if config.steps and config.steps > planned:
            log.warning(
                f"train.steps is only a cap, and {stage.name} is planned for {planned} steps; "
                "for more, raise train.epochs or train.min_steps"
            )
        self._update = Update.of(objective, config, planned, batches.tokens_per_step)
        self._program = training_step(self._update, devices, devices.for_training(config))
        self._history: list[Validation] = []

    def is_finished(self) -> bool:
        result = self._folder.read_result()
        return result is not None and (result["stalled"] or result["steps"] >= self._last_step)

    def fit(self, params: Params, seed: int) -> None:
        """Train from `params`, or from the latest checkpoint if there is one."""
        state = self._devices.replicate(first_state(self._update, params, seed))
        checkpoints = Checkpoints(self._folder.checkpoints, self._config.keep_checkpoints)
        with contextlib.closing(checkpoints) as self._checkpoints:
            first = self._checkpoints.latest or 0
            if first:
                state, self._history = self._checkpoints.restore(first, state)
                log.info(f"{self._name}: resuming from step {first}")
            self._folder.write_result(None)
            journal = Journal(self._run.path, self._name, first, self._last_step)
            with contextlib.closing(journal) as self._journal:
                self._compile(state, first)
                step, state = self._train(state, first)
                result = self._conclude(step, state)
        self._folder.write_result(result)

    def _compile(self, state: TrainState, first: int) -> None:
        horizon = min(self._last_step, first + 2 * self._batches.steps_per_epoch)
        shapes = {self._batches.shape_at(step) for step in range(first, horizon)}
        self._program.compile(state, map(self._batches.blank, sorted(shapes)))
        seconds, where = (
            sum(each.compile_seconds for each in self._program.programs),
            self._devices.description,
        )
        self._journal.record(
            "compile", first, {"shapes": len(shapes), "seconds": seconds, "devices": where}
        )
        log.info(f"{self._name}: compiled {len(shapes)} shapes for {where} in {seconds:.1f} s")

    def _train(self, state: TrainState, step: int) -> tuple[int, TrainState]:
        config = self._config
        pending: list[Sums] = []
        started = time.perf_counter()
        while step < self._last_step and not has_stalled(self._history, config):
            state, sums = self._program(state, self._batches.at(step))
            step += 1
            pending.append(sums)
            if len(pending) > _STEPS_AHEAD:
                pending[-1 - _STEPS_AHEAD]["loss"].block_until_ready()
            self._journal.advance(step)

            validates = self._validator is not None and step % config.validate_every == 0
            saves = validates or step % config.checkpoint_every == 0 or step == self._last_step
            if saves or step % config.log_every == 0:
                self._report(step, pending, started)
                if validates:
                    self._validate(step, state.params)
                if saves:
                    keep = [each["step"] for each in self._best(self._history)]
                    self._checkpoints.save(step, state, list(self._history), keep)
                pending, started = [], time.perf_counter()
        return step, state

    def _report(self, step: int, pending: list[Sums], started: float) -> None:
        steps = jax.device_get(pending)
        seconds = time.perf_counter() - started
        totals = {name: sum(float(sums[name]) for sums in steps) for name in steps[0]}
        if not math.isfinite(totals["loss"]):
            raise self._checkpoints.diverged(step)
        tokens, rate = totals.pop("tokens"), totals.pop("learning_rate") / len(steps)
        values = {name: total / tokens for name, total in totals.items()}
        values |= {"learning_rate": rate, "epoch": step / self._batches.steps_per_epoch}
        self._journal.training(
            step, values | {"tokens": int(tokens), "tokens_per_second": tokens / seconds}
        )

    def _measure(self, event: str, step: int, params: Params) -> Validation:
        assert self._validator is not None
        result = self._validator(step, params)
        if not math.isfinite(result["loss"]):
            raise self._checkpoints.diverged(step)
        self._journal.validation(event, result)
        return result

    def _validate(self, step: int, params: Params) -> None:
        self._history.append(self._measure("valid", step, params))
        if self._best(self._history)[0]["step"] == step:
            self._folder.write_weights(params)

    def _best(self, history: list[Validation]) -> list[Validation]:
        return ranked(history, self._config.select)[: self._config.average]

    def _conclude(self, step: int, state: TrainState) -> dict[str, Any]:
        """Write the best weights, or the mean of the best few, and say how they were chosen."""
        stalled = has_stalled(self._history, self._config)
        if stalled:
            log.info(f"{self._name}: stopping early; {self._config.select} no longer improves")
        # A validation at the last step stays out of the history, so that a run resumed for more
        # steps makes the same choices as an unbroken one.
        history = list(self._history)
        if self._validator is not None and step % self._config.validate_every:
            history.append(self._measure("valid", step, state.params))
        best = self._best(history)
        chosen = [each["step"] for each in best] or [step]
        weights = [
            jax.device_get(
                (state if at == step else self._checkpoints.restore(at, state)[0]).params
            )
            for at in chosen
        ]
        params = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *weights)
        if len(best) > 1:
            best = [self._measure("average", step, self._devices.replicate(params))]
        self._folder.write_weights(params)
        validation = best[0] if best else None
        return {"steps": step, "stalled": stalled, "chosen": chosen, "validation": validation}
