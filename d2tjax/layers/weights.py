"""Other forms of a model's weights: with low-rank adapters (Hu et al. 2022), rounded, turned."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.typing import DTypeLike

from d2tjax.config.parts import Model, Plugin
from d2tjax.layers.linear import TURNED, to_int8, with_precision
from d2tjax.seams import Params

Layer = Mapping[str, Any]
"""The weights of one `Linear`."""
ADAPTER = ("down", "up")
CRITIC, PRIOR = "critic", "prior"
# A smaller kernel stays in a core's own cache, where its layout does not matter.
_WORTH_TURNING = 1 << 17
_transposed = jax.jit(jnp.transpose)


def _map_layers(change: Callable[[Layer], Layer], params: Params) -> Params:
    if not isinstance(params, Mapping):
        return params
    if "kernel" in params:
        return change(params)
    return {name: _map_layers(change, params[name]) for name in sorted(params)}


def with_adapters(params: Params, rank: int, seed: int) -> Params:
    """Each projection gets one that changes nothing yet."""
    random = np.random.RandomState(seed)

    def adapted(layer: Layer) -> Layer:
        kernel = np.asarray(layer["kernel"])
        # At the kernel's own scale, so that one learning rate suits every layer.
        down = random.normal(0, kernel.std(), (len(kernel), rank)).astype(np.float32)
        return {**layer, "down": down, "up": np.zeros((rank, kernel.shape[1]), np.float32)}

    return _map_layers(adapted, params)


def merged(params: Params) -> Params:
    """The same model without adapters."""

    def plain(layer: Layer) -> Layer:
        if "down" not in layer:
            return layer
        change = jnp.matmul(layer["down"], layer["up"], precision="highest")
        kept = {name: value for name, value in layer.items() if name not in ADAPTER}
        return kept | {"kernel": layer["kernel"] + change}

    return _map_layers(plain, params)


def generator_of(params: Params) -> Params:
    return {name: own for name, own in params.items() if name not in (CRITIC, PRIOR)}


def trainable(params: Params) -> Params:
    """Of the generator: the adapters, or all the weights if there are none."""
    params = generator_of(params)
    flat = traverse_util.flatten_dict(params)
    adapters = {path: value for path, value in flat.items() if path[-1] in ADAPTER}
    return traverse_util.unflatten_dict(adapters) if adapters else params


def updated(params: Params, part: Params) -> Params:
    old, new = map(traverse_util.flatten_dict, (params, part))
    return traverse_util.unflatten_dict(old | new)


def for_decoding(params: Params, dtype: DTypeLike, model: Model) -> Params:
    params = merged(params)
    if dtype != np.int8:
        return with_precision(params, dtype)

    def rounded(layer: Layer) -> Layer:
        kernel, step = to_int8(layer["kernel"], 0)
        return {**layer, "kernel": kernel, "step": step[0]}

    # A plugin may have layers of Flax's own, which would take the integers for their weights.
    is_plugin = isinstance(model.encoder, Plugin)
    kept = {name: own for name, own in params.items() if is_plugin and name.endswith("encoder")}
    return _map_layers(rounded, _untied(params, model)) | kept


def turned(params: Params, model: Model) -> Params:
    """With transposes of the large kernels, for a CPU that takes a few rows at a time."""
    untied = _untied(params, model)
    transposes = {
        (*module, TURNED, name): _transposed(value)
        for (*module, name), value in traverse_util.flatten_dict(untied).items()
        if name.startswith(("kernel", "cell_")) and value.ndim == 2 and value.size >= _WORTH_TURNING
    }
    return updated(untied, traverse_util.unflatten_dict(transposes))


def _untied(params: Params, model: Model) -> Params:
    if not model.is_tied:
        return params
    table = params["words"]["table"]
    return {**params, "output": {"kernel": table, "bias": np.zeros(table.shape[1], np.float32)}}


def with_prior(params: Params) -> Params:
    """With a copy of the generator that is never trained."""
    return {**params, PRIOR: jax.tree.map(np.array, generator_of(params))}
