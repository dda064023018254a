import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from d2tjax.layers.attention import additive_scores
from d2tjax.layers.cells import GRU, LSTM
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.scan import Operand, multiplier, scan
from tests.helpers import assert_trees_close


def normal(*shape):
    return np.float32(np.random.RandomState(sum(shape)).normal(0, 0.5, shape))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("right", [(4, 9), (9, 2), (2, 3, 4, 5), (2, 3, 9, 2)])
def test_product_has_the_gradients_of_a_plain_one(right, transposed):
    x, w = normal(2, 3, 6, right[-1 if transposed else -2]), normal(*right)
    ours = jax.grad(lambda x, w: jnp.sin(product(x, w, transposed)).sum(), (0, 1))
    plain = jax.grad(lambda x, w: jnp.sin(x @ (w.mT if transposed else w)).sum(), (0, 1))
    assert_trees_close(jax.jit(ours)(x, w), jax.jit(plain)(x, w))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_has_the_gradients_of_a_plain_one(reverse):
    def step(multiply, carry, x):
        weights = jax.nn.softmax(multiply("keys", carry))
        carry = jnp.tanh(x + multiply("weight", carry) + multiply("values", weights))
        return carry, carry

    def ours(weight, memory, carry, xs):
        operands = {
            "weight": Operand(weight),
            "keys": Operand(memory, True),
            "values": Operand(memory),
        }
        return jnp.sin(scan(step, operands, carry, xs, reverse)[1]).sum()

    def plain(weight, memory, carry, xs):
        rights = {"weight": weight, "keys": memory.mT, "values": memory}
        body = functools.partial(step, lambda name, x: x @ rights[name])
        return jnp.sin(jax.lax.scan(body, carry, xs, reverse=reverse)[1]).sum()

    inputs = normal(4, 4), normal(3, 5, 4), normal(3, 2, 4), normal(6, 3, 2, 4)
    results = (jax.jit(jax.value_and_grad(f, (0, 1, 2, 3)))(*inputs) for f in (ours, plain))
    assert_trees_close(*results)


def test_cells_equal_those_of_flax():
    x, hidden, memory, zero = normal(2, 3), normal(2, 4), normal(2, 4) + 1, np.zeros(4, np.float32)

    weight = normal(7, 16)
    multiply = multiplier({"cell": Operand(weight)})
    params = {}
    for gate, part in zip("ifog", np.split(weight, 4, axis=1), strict=True):
        params[f"h{gate}"] = {"kernel": part[:4], "bias": zero + (gate == "f")}
        params[f"i{gate}"] = {"kernel": part[4:]}
    expected, _ = nn.LSTMCell(4).apply({"params": params}, (memory, hidden), x)
    assert_trees_close(
        LSTM("cell", 4, 3).advance(multiply, (hidden, memory), np.zeros(16), x), expected[::-1]
    )

    weights = {"cell": normal(4, 12), "cell_input": normal(3, 12)}
    multiply = multiplier({name: Operand(value) for name, value in weights.items()})
    params = {}
    for side, value in zip("hi", weights.values(), strict=True):
        for gate, part in zip("rzn", np.split(value, 3, axis=1), strict=True):
            params[side + gate] = {"kernel": part, "bias": zero}
    expected, _ = nn.GRUCell(4).apply({"params": params}, hidden, x)
    assert_trees_close(GRU("cell", 4, 3).advance(multiply, (hidden,), 0, x), (expected,))


def test_the_gradient_of_additive_scores_is_that_of_their_formula():
    random = np.random.RandomState(0)
    shapes = (2, 5, 4), (2, 3, 4), (2, 3, 5), (4,), (4,)
    keys, query, *covered, direction = (np.float32(random.randn(*shape)) for shape in shapes)

    def plain(keys, query, covered, direction):
        features = keys[:, None] + query[:, :, None] + covered[0][..., None] * covered[1]
        return (jnp.tanh(features) * direction).sum(-1)

    def gradients(scores):
        loss = jax.grad(lambda inputs: jnp.sin(scores(*inputs)).sum())
        return jax.jit(loss)((keys, query, tuple(covered), direction))

    assert_trees_close(gradients(additive_scores), gradients(plain))


def test_a_wide_layer_s_bias_gets_the_sum_of_its_gradients():
    layer, x = Linear(8192), np.ones((2, 3, 1), np.float32)
    weights = np.float32(np.random.RandomState(0).randn(2, 3, 8192))
    found = jax.grad(lambda own: (layer.apply(own, x) * weights).sum())(
        layer.init(jax.random.key(0), x)
    )
    assert_trees_close(found["params"]["bias"], weights.sum((0, 1)))
