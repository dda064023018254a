import jax
import jax.numpy as jnp
import numpy as np
import pytest

from d2tjax.layers.output import Prediction
from tests.helpers import assert_trees_close

RANDOM = np.random.RandomState(0)
LOGITS = np.float32(RANDOM.normal(size=(2, 3, 6)))
# Row 0 repeats a known word and an unknown one; row 1 has one unknown word and padding.
IDS = np.array([[4, 7, 4, 7], [6, 5, 0, 0]])
ATTENTION = jax.nn.softmax(np.where(IDS[:, None] > 0, RANDOM.normal(size=(2, 3, 4)), -np.inf))
GATE = np.float32(RANDOM.normal(size=(2, 3)))
TARGET = np.array([[4, 7, 3], [6, 5, 4]])


def test_the_mixture_follows_the_equation():
    gate = np.asarray(jax.nn.sigmoid(GATE))
    expected = np.zeros((2, 3, 10))
    expected[..., :6] = jax.nn.softmax(LOGITS) * (1 - gate[..., None])
    for row, step, position in np.ndindex(2, 3, 4):
        expected[row, step, IDS[row, position]] += gate[row, step] * ATTENTION[row, step, position]
    probs = np.exp(Prediction(LOGITS, ATTENTION, GATE, IDS).log_probs())
    np.testing.assert_allclose(probs, expected, atol=1e-6)
    np.testing.assert_allclose(probs.sum(-1), 1, atol=1e-6)


def test_padding_and_other_rows_copy_slots_have_no_probability():
    """github.com/OpenNMT/OpenNMT-py/issues/1559"""
    probs = np.exp(Prediction(LOGITS, ATTENTION, GATE, IDS).log_probs())
    assert (probs[0, :, [6, 8, 9]] == 0).all()
    assert (probs[1, :, [7, 8, 9]] == 0).all()


@pytest.mark.parametrize("copying", [False, True])
def test_the_training_shortcut_equals_the_full_distribution(copying):
    target = TARGET if copying else TARGET % 6

    def shortcut(logits, attention, gate):
        prediction = Prediction(logits, attention, gate if copying else None, IDS)
        chosen, mean = prediction.target_log_probs(target)
        return jnp.sin(chosen + 0.3 * mean).sum()

    def full(logits, attention, gate):
        log_probs = Prediction(logits, attention, gate if copying else None, IDS).log_probs()
        chosen = jnp.take_along_axis(log_probs, target[..., None], -1)[..., 0]
        return jnp.sin(chosen + 0.3 * jax.nn.log_softmax(logits).mean(-1)).sum()

    results = (
        jax.jit(jax.value_and_grad(f, (0, 1, 2)))(LOGITS, ATTENTION, GATE) for f in (shortcut, full)
    )
    assert_trees_close(*results)
