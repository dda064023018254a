"""Start from weights that another run or an earlier stage trained."""

import jax
import numpy as np
from flax import traverse_util

from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.models.base import COUNT_AXES, FIELD_AXES, WORD_AXES
from d2tjax.seams import Params


def adopt(fresh: Params, trained: Params, words: int, fields: int, origin: str) -> Params:
    """`fresh`, with every weight that `trained` has too.

    The trained vocabulary has `words` tokens and `fields` fields, with which the new one starts.
    """
    new, old = (traverse_util.flatten_dict(tree, sep="/") for tree in (fresh, trained))
    known = {name: (axis, words) for name, axis in WORD_AXES.items()}
    known |= {name: (axis, fields) for name, axis in FIELD_AXES.items()}
    known |= {
        name: (axis, old[name].shape[axis]) for name, axis in COUNT_AXES.items() if name in old
    }
    merged = {name: np.array(value) for name, value in new.items()}
    for name in sorted(new.keys() & old.keys()):
        part: tuple[slice, ...] = ()
        if name in known:
            axis, count = known[name]
            part = (slice(None),) * axis + (slice(count),)
        value = np.asarray(old[name])[part]
        if value.shape != merged[name][part].shape:
            raise D2TError(
                f"{origin} has another model: {name} is {old[name].shape} there "
                f"and {new[name].shape} here"
            )
        merged[name][part] = value
    if unused := sorted(old.keys() - new.keys()):
        log.warning(f"{len(unused)} weights of {origin} have no place here, such as {unused[0]}")
    if untrained := sorted(new.keys() - old.keys()):
        log.info(
            f"{len(untrained)} weights are not in {origin} and start afresh, such as {untrained[0]}"
        )
    return traverse_util.unflatten_dict(merged, sep="/")


def borrow(fresh: Params, trained: Params) -> Params:
    """`fresh`, with those weights of a different model that have the same name and shape."""
    new, old = (traverse_util.flatten_dict(tree) for tree in (fresh, trained))
    fitting = {
        name: old[name] for name in new.keys() & old.keys() if old[name].shape == new[name].shape
    }
    return traverse_util.unflatten_dict(new | jax.device_get(fitting))
