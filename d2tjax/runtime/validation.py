"""Loss and decoded score on the validation split, and the choices that follow from them."""

from collections.abc import Sequence
from typing import Any

import jax

from d2tjax.config.schema import Config, Train
from d2tjax.data.batching import Batches
from d2tjax.data.features import Encoded
from d2tjax.metrics import Scorer
from d2tjax.objectives.likelihood import Objective
from d2tjax.runtime.devices import Devices, Program
from d2tjax.runtime.generation import Generator
from d2tjax.seams import Params

Validation = dict[str, Any]
"""`step`, `loss` (nats per token) and the score that `train.select` names."""

_BUCKETS = 2


class Validator:
    def __init__(
        self,
        examples: Sequence[Encoded],
        objective: Objective,
        generator: Generator,
        scorer: Scorer | None,
        config: Config,
        train: Train,
        devices: Devices,
    ) -> None:
        self._examples, self._generator, self._scorer = examples, generator, scorer
        self._config, self._select = config, train.select
        batching = train.model_copy(update={"buckets": _BUCKETS})
        self._batches = Batches(examples, batching, 0, devices.count, devices.length_multiple)
        self._sums = Program(
            devices, devices.sum_rows(lambda params, batch: objective(params, batch, None)[1])
        )

    @property
    def compile_seconds(self) -> float:
        return self._sums.compile_seconds + self._generator.compile_seconds

    def __call__(self, step: int, params: Params) -> Validation:
        batches = [self._batches.at(index) for index in range(self._batches.steps_per_epoch)]
        sums = jax.device_get([self._sums(params, batch) for batch in batches])
        nll, tokens = (sum(float(each[name]) for each in sums) for name in ("nll", "tokens"))
        result = {"step": step, "loss": nll / tokens}
        if self._scorer is not None:
            found = self._generator(params, self._examples, self._config.decode, self._config.seed)
            result[self._select] = self._scorer([best.text for best, *_ in found])[self._select]
        return result


def ranked(history: Sequence[Validation], select: str) -> list[Validation]:
    """Best first. The loss decides between equal scores."""
    return sorted(
        history, key=lambda each: (0 if select == "loss" else -each[select], each["loss"])
    )


def has_stalled(history: Sequence[Validation], config: Train) -> bool:
    """Whether the last `train.patience` validations all failed to beat an earlier one."""
    if config.patience is None or not history:
        return False
    return ranked(history, config.select)[0] in history[: -config.patience]
