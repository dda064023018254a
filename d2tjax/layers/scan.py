"""A scan whose weight gradients are computed after the loop.

Plain `lax.scan` adds a thin product to each weight's gradient at every step. Here a step only
records the two factors, and one large product over all steps follows.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from d2tjax.layers.linear import matmul, product, right_gradient, turned_product

Multiply = Callable[[str, Array], Array]
"""(operand's name, x) -> the product of x and that operand"""
_Taps = tuple[Array, Array]


class Operand(NamedTuple):
    """The right side of a `product` that every step takes once."""

    value: Array
    transposed: bool = False
    turned: Array | None = None
    """Its transpose, where a search has one."""


class _Layout(NamedTuple):
    """Of one product over all steps."""

    left: tuple[int, ...]
    result: tuple[int, ...]
    right: jax.ShapeDtypeStruct
    transposed: bool


def multiplier(operands: Mapping[str, Operand]) -> Multiply:
    """The products of a single step, outside any scan."""

    def multiply(name: str, x: Array) -> Array:
        value, transposed, turned = operands[name]
        return product(x, value, transposed) if turned is None else turned_product(x, turned)

    return multiply


def scan[Carry](
    step: Callable[[Multiply, Carry, Any], tuple[Carry, Any]],
    operands: Mapping[str, Operand],
    carry: Carry,
    xs: Any,
    reverse: bool = False,
) -> tuple[Carry, Any]:
    """`lax.scan` of `step(multiply, carry, x)`, which uses `operands` through `multiply` alone."""
    length = len(jax.tree.leaves(xs)[0])
    layouts = {}

    def record_layout(name: str, x: Array) -> Array:
        assert name not in layouts, f"a step multiplies by {name} twice"
        y = multiplier(operands)(name, x)
        value, transposed, _ = operands[name]
        like = jax.ShapeDtypeStruct(value.shape, value.dtype)
        layouts[name] = _Layout((length, *x.shape), (length, *y.shape), like, transposed)
        return y

    first = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), xs)
    jax.eval_shape(functools.partial(step, record_layout), carry, first)
    values = {name: operands[name].value for name in layouts}
    taps = {name: _taps(layouts[name], values[name]) for name in layouts}
    frozen = jax.lax.stop_gradient(values)

    def body(carry: Carry, inputs: tuple[Any, dict[str, _Taps]]) -> tuple[Carry, Any]:
        x, step_taps = inputs

        def multiply(name: str, left: Array) -> Array:
            return _tapped(operands[name].transposed, left, frozen[name], step_taps[name])

        return step(multiply, carry, x)

    return jax.lax.scan(body, carry, (xs, taps), reverse=reverse)


# Taps are never read. Their cotangents carry each step's two factors out of the backward loop.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _taps(layout: _Layout, value: Array) -> _Taps:
    return jnp.zeros(layout.left), jnp.zeros(layout.result)


def _taps_backward(layout: _Layout, _: None, factors: _Taps) -> tuple[Array]:
    x, gradient = (jnp.moveaxis(factor, 0, layout.right.ndim - 2) for factor in factors)
    return (right_gradient(x, gradient, layout.right, layout.transposed),)


_taps.defvjp(lambda layout, value: (_taps(layout, value), None), _taps_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tapped(transposed: bool, x: Array, value: Array, taps: _Taps) -> Array:
    return matmul(x, value, transposed)


def _tapped_backward(transposed: bool, saved: _Taps, gradient: Array) -> tuple[Array, None, _Taps]:
    x, value = saved
    return matmul(gradient, value, not transposed), None, (x, gradient)


_tapped.defvjp(
    lambda transposed, x, value, taps: (matmul(x, value, transposed), (x, value)), _tapped_backward
)
