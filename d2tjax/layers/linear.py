"""Matrix products. They run in the type of their weights and sum in float32.

Everything between products is float32, so mixed precision is only `with_precision(params)`.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from d2tjax.seams import Params

TURNED = "turned"
"""Among a module's weights: the transposes of some, by their names."""
weight_init = nn.initializers.glorot_uniform()
_WIDE, _LONGEST_SUM, _FEW_ROWS = 8192, 256, 32


def with_precision(params: Params, dtype: DTypeLike) -> Params:
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.ndim == 2 else leaf, params)


def matmul(x: Array, right: Array, transposed: bool = False) -> Array:
    """x @ right, or x @ right.T. `right` is one matrix, or has the same leading axes as x."""
    left = x.reshape(*x.shape[: right.ndim - 2], -1, x.shape[-1]).astype(right.dtype)
    spec = "...mk,...nk->...mn" if transposed else "...mk,...kn->...mn"
    result = jnp.einsum(spec, left, right, preferred_element_type=jnp.float32)
    return result.reshape(*x.shape[:-1], -1)


def _forward(x: Array, right: Array, transposed: bool = False) -> Array:
    """A CPU adds a product's terms one by one, which costs large logits their fourth decimal."""
    parts, rest = divmod(x.shape[-1], _LONGEST_SUM)
    is_output = right.ndim == 2 and not transposed and right.shape[1] >= _WIDE
    if not is_output or right.dtype != jnp.float32 or rest or parts < 2:
        return matmul(x, right, transposed)

    def in_parts(x: Array, right: Array) -> Array:
        left = jnp.moveaxis(x.reshape(*x.shape[:-1], parts, -1), -2, 0)
        return functools.reduce(jnp.add, matmul(left, right.reshape(parts, _LONGEST_SUM, -1)))

    return jax.lax.platform_dependent(x, right, cpu=in_parts, default=matmul)


def right_gradient(
    x: Array, gradient: Array, right: jax.ShapeDtypeStruct, transposed: bool
) -> Array:
    """The gradient of `matmul` for its right side, from that of its result."""
    first, second = (gradient, x) if transposed else (x, gradient)
    # The first factor has to be transposed, so it should be the small one.
    swap = first.shape[-1] > 2 * second.shape[-1]
    if swap:
        first, second = second, first
    # A CPU loses its fast kernel if XLA folds that transpose into the product. Merging axes after
    # the transpose prevents it; where there are none to merge, a barrier does.
    leading, merged = right.shape[:-2], first.ndim > right.ndim
    first = jnp.moveaxis(first, -1, len(leading)).reshape(*leading, first.shape[-1], -1)
    if not merged:
        barrier = jax.lax.optimization_barrier
        first = jax.lax.platform_dependent(first, cpu=barrier, default=lambda same: same)
    second = second.reshape(*leading, -1, second.shape[-1]).astype(right.dtype)
    result = matmul(first, second).astype(right.dtype)
    return result.mT if swap else result


def _backward(transposed: bool, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, right = saved
    like = jax.ShapeDtypeStruct(right.shape, right.dtype)
    return matmul(gradient, right, not transposed), right_gradient(x, gradient, like, transposed)


product = jax.custom_vjp(_forward, nondiff_argnums=(2,))
"""`matmul`, with its gradient laid out for speed."""
product.defvjp(lambda x, right, transposed: (_forward(x, right, transposed), (x, right)), _backward)


def _wide_backward(_: None, gradient: Array) -> tuple[Array, Array]:
    """A CPU sums long columns several times faster as a product."""
    rows = gradient.reshape(-1, gradient.shape[-1])
    return gradient, jax.lax.optimization_barrier(jnp.ones(len(rows))) @ rows


_add_wide = jax.custom_vjp(lambda y, bias: y + bias)
_add_wide.defvjp(lambda y, bias: (y + bias, None), _wide_backward)


def to_int8(x: Float[Array, "..."], axis: int) -> tuple[Int[Array, "..."], Float[Array, "..."]]:
    """Whole numbers, and the size of their step along each line of `axis`."""
    step = jnp.maximum(jnp.abs(x).max(axis, keepdims=True), 1e-30) * (1 / 127)
    return jnp.round(x / step).astype(jnp.int8), step


def _integer_product(x: Float[Array, "... D"], kernel: Int[Array, "D E"]) -> Float[Array, "... E"]:
    whole, step = to_int8(x.reshape(-1, x.shape[-1]), -1)
    result = jnp.dot(whole, kernel, preferred_element_type=jnp.int32) * step
    return result.reshape(*x.shape[:-1], -1)


def turned_product(x: Float[Array, "... D"], turned: Float[Array, "E D"]) -> Float[Array, "... E"]:
    """A CPU reads a left factor once and in order, but a right one in strides, or from a copy."""
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) > _FEW_ROWS:
        return matmul(x, turned, True)
    # Without the barrier, XLA swaps the factors back.
    result = jax.lax.optimization_barrier(matmul(turned, rows, True))
    return result.T.reshape(*x.shape[:-1], -1)


class Linear(nn.Module):
    """It follows the form of its weights, which `layers/weights.py` can adapt, round or turn."""

    size: int
    bias: bool = True
    parts: int = 1
    """For several projections of one input, side by side in one product."""

    @nn.compact
    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... parts*size"]:
        def init(key: Array, shape: tuple[int, int]) -> Array:
            scale = ((shape[0] + shape[1]) / (shape[0] + self.size)) ** 0.5
            return weight_init(key, shape) * scale

        width = self.parts * self.size
        kernel, own = self.param("kernel", init, (x.shape[-1], width)), self.variables["params"]
        if TURNED in own:
            y = turned_product(x, own[TURNED]["kernel"])
        else:
            y = _integer_product(x, kernel) * own["step"] if "step" in own else product(x, kernel)
        if "down" in own:
            y += product(product(x, own["down"]), own["up"])
        if not self.bias:
            return y
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return _add_wide(y, bias) if width >= _WIDE else y + bias
