"""Asynchronous Orbax checkpoints of a stage, each with the validations that came before it."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from d2tjax.errors import D2TError
from d2tjax.runtime.step import TrainState
from d2tjax.seams import Params


class _KeepNewestAndChosen:
    """An Orbax preservation policy."""

    def __init__(self, newest: int) -> None:
        self._newest = newest
        self.chosen: Collection[int] = ()

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        newest = sorted(each.step for each in checkpoints)[-self._newest :]
        return [each.step in newest or each.step in self.chosen for each in checkpoints]


class Checkpoints:
    def __init__(self, folder: epath.Path, newest_kept: int) -> None:
        self._folder, self._policy = folder, _KeepNewestAndChosen(newest_kept)
        with self._reporting("open"):
            self._orbax = ocp.training.Checkpointer(
                folder, preservation_policy=self._policy, cleanup_tmp_directories=True
            )

    @property
    def latest(self) -> int | None:
        newest = self._orbax.latest
        return None if newest is None else newest.step

    def save(self, step: int, state: TrainState, history: Any, keep: Collection[int]) -> None:
        """Start saving. Of the older checkpoints, those in `keep` stay."""
        if not all(np.isfinite(leaf).all() for leaf in jax.device_get(jax.tree.leaves(state))):
            raise self.diverged(step)
        with self._reporting("save"):
            self._orbax.wait()
            self._policy.chosen = keep
            self._orbax.save_async(
                step, state._asdict(), force=True, custom_metadata={"history": history}
            )

    def restore(self, step: int, like: TrainState) -> tuple[TrainState, Any]:
        """The state and history saved at `step`, laid out on the devices as `like` is."""
        with self._reporting(f"read step {step} from"):
            self._orbax.wait()
            state = self._orbax.load(step, like._asdict())
            notes: Any = self._orbax.metadata(step).custom_metadata
        return TrainState(**state), notes["history"]

    def close(self) -> None:
        """Wait for the last save, and raise if it failed."""
        with self._reporting("save"):
            self._orbax.close()

    def diverged(self, step: int) -> D2TError:
        kept = "" if self.latest is None else f"; the checkpoint of step {self.latest} is intact"
        return D2TError(
            f"training reached a non-finite loss or weight by step {step}{kept}; "
            "try a lower train.learning_rate"
        )

    @contextlib.contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise D2TError(f"cannot {action} {self._folder}: {error}") from error


def read_params(checkpoint: epath.Path, like: Params) -> Params:
    """Only reads, so it is safe beside a training that is still writing to the same folder."""
    context = ocp.Context()
    context.pytree.loading.partial_load = True
    try:
        with context:
            return ocp.load(checkpoint, {"params": like})["params"]
    except (OSError, ValueError) as error:
        raise D2TError(f"cannot read {checkpoint}: {error}") from error
