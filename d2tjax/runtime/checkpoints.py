"""Asynchronous Orbax checkpoints of a stage, each with the validations that came before it."""

import contextlib
import functools
import uuid
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from etils import epath
from orbax.checkpoint import v1 as ocp

from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.runtime import hosts
from d2tjax.runtime.step import TrainState
from d2tjax.seams import Params
from d2tjax.storage import copy_tree


class _KeepNewestAndChosen:
    """An Orbax preservation policy."""

    def __init__(self, newest: int) -> None:
        self._newest = newest
        self.chosen: Collection[int] = ()

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        newest = sorted(each.step for each in checkpoints)[-self._newest :]
        return [each.step in newest or each.step in self.chosen for each in checkpoints]


@jax.jit
def _inspect(state: TrainState) -> tuple[jax.Array, jax.Array]:
    """Whether all is finite, and a checksum that is the same on any devices."""
    leaves = jax.tree.leaves(state)
    sums = [jax.lax.bitcast_convert_type(leaf, jnp.uint32).sum() for leaf in leaves]
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all(), jnp.stack(sums).sum()


class Checkpoints:
    def __init__(self, folder: epath.Path, newest_kept: int) -> None:
        self._folder, self._policy = folder, _KeepNewestAndChosen(newest_kept)
        self._open()

    def _open(self) -> None:
        with self._reporting("open"):
            self._orbax = ocp.training.Checkpointer(
                self._folder, preservation_policy=self._policy, cleanup_tmp_directories=True
            )
            self._steps = sorted(each.step for each in self._orbax.checkpoints)

    def save(self, step: int, state: TrainState, history: Any, keep: Collection[int]) -> None:
        """Start saving. Of the older checkpoints, those in `keep` stay."""
        is_finite, checksum = _inspect(state)
        if not is_finite:
            raise self.diverged(step)
        self.wait()
        with self._reporting("save"):
            self._policy.chosen = keep
            notes = {"history": history, "checksum": int(checksum)}
            self._orbax.save_async(step, state._asdict(), force=True, custom_metadata=notes)
        self._steps.append(step)

    def restore(self, step: int, like: TrainState) -> tuple[TrainState, Any]:
        """The state and history saved at `step`, laid out on the devices as `like` is."""
        self.wait()
        with self._reporting(f"read step {step} from"):
            state = TrainState(**self._orbax.load(step, like._asdict()))
            notes: Any = self._orbax.metadata(step).custom_metadata
            if notes.get("checksum") not in (None, int(_inspect(state)[1])):
                raise ValueError("its checksum is wrong")
            return state, notes["history"]

    def resume(self, first: TrainState) -> tuple[int, TrainState, Any]:
        """From the newest checkpoint that can be read, or from `first` if none was ever saved."""
        faults: dict[int, D2TError] = {}
        for step in reversed(self._steps):
            fault = None
            try:
                state, history = self.restore(step, first)
            except D2TError as error:
                fault = error
            if fault := next(filter(None, hosts.gather(fault)), None):
                faults[step] = fault
                continue
            if faults:
                self._set_aside(faults)
            return step, state, history
        if faults:
            raise D2TError(f"no checkpoint can be read: {next(iter(faults.values()))}")
        return 0, first, []

    def _set_aside(self, faults: dict[int, D2TError]) -> None:
        """They are kept, since the fault may have been the network's."""
        self.close()
        for step, fault in faults.items():
            path = self._folder / str(step)
            aside = self._folder.parent / f"damaged-{step}-{uuid.uuid4().hex[:4]}"
            log.warning(f"the checkpoint of step {step} is damaged, and is now {aside}: {fault}")
            hosts.once(functools.partial(_move, path, aside))
        self._open()

    def wait(self) -> None:
        with self._reporting("save"):
            self._orbax.wait()

    def close(self) -> None:
        """Wait for the last save, and raise if it failed."""
        with self._reporting("save"):
            self._orbax.close()

    def diverged(self, step: int) -> D2TError:
        kept = f"; the checkpoint of step {self._steps[-1]} is intact" if self._steps else ""
        return D2TError(
            f"training reached a non-finite loss or weight by step {step}{kept}; "
            "try a lower train.learning_rate"
        )

    @contextlib.contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        # Orbax wraps the faults of its storage in many types, plain `Exception` among them.
        except Exception as error:
            reason = str(error).partition(" [")[0][:300]
            raise D2TError(f"cannot {action} {self._folder}: {reason}") from error


def _move(folder: epath.Path, target: epath.Path) -> None:
    """A bucket cannot rename a folder."""
    copy_tree(folder, target)
    folder.rmtree()


def read_params(checkpoint: epath.Path, like: Params) -> Params:
    """Only reads, so it is safe beside a training that is still writing to the same folder."""
    context = ocp.Context()
    like = jax.device_get(like)
    context.pytree.loading.partial_load = True
    try:
        with context:
            return ocp.load(checkpoint, {"params": like})["params"]
    except (OSError, ValueError) as error:
        raise D2TError(f"cannot read {checkpoint}: {error}") from error
