"""Matrix products in the compute type. Weights and everything between products stay float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

weight_init = nn.initializers.glorot_uniform()


def product(x: Array, right: Array, dtype: DTypeLike, transposed: bool = False) -> Array:
    """x @ right, or x @ right.T. `right` is one matrix, or has the same leading axes as x."""
    return _matmul(x.astype(dtype), right.astype(dtype), transposed).astype(jnp.float32)


def matmul(x: Array, right: Array, transposed: bool) -> Array:
    if right.ndim == 2:
        flat = x.reshape(-1, x.shape[-1])
        return jnp.einsum("mk,nk->mn" if transposed else "mk,kn->mn", flat, right).reshape(
            *x.shape[:-1], -1
        )
    return jnp.einsum("...mk,...nk->...mn" if transposed else "...mk,...kn->...mn", x, right)


def right_gradient(x: Array, gradient: Array, ndim: int, transposed: bool) -> Array:
    """The gradient of `matmul` for a right side with `ndim` axes, from that of its result."""
    first, second = (
        side.reshape(*side.shape[: ndim - 2], -1, side.shape[-1])
        for side in ((gradient, x) if transposed else (x, gradient))
    )
    swap = first.shape[-1] > 2 * second.shape[-1]
    if swap:
        first, second = second, first
    # XLA would fold this transpose into the product, and on a CPU lose its fast kernel by that.
    first = jax.lax.platform_dependent(
        first.mT, cpu=jax.lax.optimization_barrier, default=lambda same: same
    )
    return (first @ second).mT if swap else first @ second


def _matmul_backward(
    transposed: bool, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    x, right = saved
    return matmul(gradient, right, not transposed), right_gradient(
        x, gradient, right.ndim, transposed
    )


_matmul = jax.custom_vjp(matmul, nondiff_argnums=(2,))
_matmul.defvjp(
    lambda x, right, transposed: (matmul(x, right, transposed), (x, right)), _matmul_backward
)


class Linear(nn.Module):
    size: int
    dtype: DTypeLike
    bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... size"]:
        y = product(x, self.param("kernel", weight_init, (x.shape[-1], self.size)), self.dtype)
        return y + self.param("bias", nn.initializers.zeros, (self.size,)) if self.bias else y
