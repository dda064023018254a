"""The weights that a run holds: its best, and those of the checkpoints that it kept."""

from collections.abc import Iterable

from d2tjax.errors import D2TError
from d2tjax.runtime.network_run import NetworkRun
from d2tjax.seams import Params

BEST = "best"
Checkpoint = int | str
"""A step, or `BEST`."""


def checkpoints_named(run: NetworkRun, names: Iterable[object]) -> list[Checkpoint]:
    """`all` stands for every step that the run has kept."""
    steps = run.stage_folder.checkpoint_steps()
    known: dict[str, list[Checkpoint]] = {BEST: [BEST], **{str(step): [step] for step in steps}}
    known |= {"all": [*steps]} if steps else {}
    found = []
    for name in map(str, names):
        if name not in known:
            raise D2TError(f"checkpoint={name}: {run.folder.path} has only {', '.join(known)}")
        found += known[name]
    return list(dict.fromkeys(found))


def weights_at(run: NetworkRun, checkpoint: Checkpoint) -> Params:
    if checkpoint == BEST:
        return run.params
    from d2tjax.runtime.checkpoints import read_params

    params = read_params(run.stage_folder.checkpoints / str(checkpoint), run.params)
    return run.devices.replicate(params)
