import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from d2tjax.config.schema import Loss
from d2tjax.layers.output import Prediction
from d2tjax.objectives.knowledge import hide_unsaid_terms, knowledge_term
from d2tjax.objectives.likelihood import Likelihood, coverage_term
from d2tjax.objectives.words import hide_words
from tests.helpers import TABLE_MODELS, VOCABULARY, random_batch, random_model

ALL_TERMS = Loss(label_smoothing=0.1, coverage=0.5, hide_rate=0.3)


def test_smoothed_loss_equals_that_of_optax():
    model, params = random_model("lstm-transformer")
    batch = random_batch()
    loss, sums = jax.jit(Likelihood(model, Loss(label_smoothing=0.1)))(params, batch)
    target = np.where(batch.target < VOCABULARY, batch.target, 1)
    logits = jax.jit(model.apply)({"params": params}, batch.source, target, None).logits
    labels = optax.smooth_labels(jax.nn.one_hot(target, VOCABULARY), 0.1)
    np.testing.assert_allclose(
        loss, optax.softmax_cross_entropy(logits, labels)[target > 0].sum(), 1e-5
    )
    assert sums["tokens"] == (target > 0).sum()


def test_coverage_term_counts_repeated_attention():
    attention = jnp.array([[[0.5, 0.5, 0], [0.5, 0.5, 0], [0.25, 0, 0.75]]])
    np.testing.assert_allclose(coverage_term(attention), [[0, 1, 0.25]])


def test_hidden_words_can_still_be_copied():
    source, target, *_ = random_batch(rows=64)
    seeds = jnp.arange(64, dtype=jnp.uint32)
    hidden, new_target = hide_words(source, target, random_model("lstm")[0], 0.5, seeds)
    assert (new_target != target).any()
    for old, new in ((source.ids, hidden.ids), (target, new_target)):
        pointed = np.take_along_axis(source.ids, np.maximum(new - VOCABULARY, 0), axis=1)
        np.testing.assert_array_equal(np.where(new >= VOCABULARY, pointed, new), old)
    for ids, words in zip(hidden.ids.tolist(), new_target.tolist(), strict=True):
        assert {word for word in words if word >= VOCABULARY} <= set(ids)


@pytest.mark.parametrize("name", ["gru", "transformer"])
def test_a_saturated_gate_and_empty_rows_keep_everything_finite(name):
    """github.com/abisee/pointer-generator/issues/4"""
    model, params = random_model(name)
    batch = random_batch()
    batch.source.ids[:2] = 0
    batch.target[1:3] = 0
    gradient = jax.jit(jax.value_and_grad(Likelihood(model, ALL_TERMS), has_aux=True))
    for bias in (-1e4, 1e4):
        saturated = params | {"copy_gate": params["copy_gate"] | {"bias": np.float32([bias])}}
        result = gradient(saturated, batch, jax.random.key(0))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_table_models_have_finite_gradients_beside_rows_of_padding(name):
    model, params = random_model(name)
    batch = random_batch(target_length=8)
    for leaf in jax.tree.leaves((batch.source, batch.target)):
        leaf[:2] = 0
    objective = Likelihood(model, ALL_TERMS, sentence_ends=(4,))
    result = jax.jit(jax.value_and_grad(objective, has_aux=True))(params, batch, jax.random.key(0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    assert 0 < result[0][0] < 1e4


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_bfloat16_products_give_nearly_the_same_gradient(name):
    model, params = random_model(name)

    def gradient(dtype):
        objective = Likelihood(model, Loss(), dtype)
        grads, _ = jax.jit(jax.grad(objective, has_aux=True))(params, random_batch())
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(grads)])

    exact, rounded = gradient(jnp.float32), gradient(jnp.bfloat16)
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(exact - rounded) < 0.05 * np.linalg.norm(exact)


def test_only_whole_terms_that_the_text_lacks_are_hidden():
    knowledge, target = np.int32([[4, 5, 2, 6, 2, 5, 0]] * 64), np.int32([[6, 5, 3]] * 64)
    hidden = hide_unsaid_terms(knowledge, target, 0.5, np.arange(64, dtype=np.uint32))
    assert set(map(tuple, hidden.tolist())) == {(4, 5, 2, 6, 2, 5, 0), (0, 0, 2, 6, 2, 5, 0)}


def test_a_term_that_the_text_has_is_scored_by_the_second_pointer_alone():
    knowledge, target = np.int32([[4, 5, 2, 6]]), np.int32([[6, 5, 3]])
    pointer = np.float32([[[0.5, 0.1, 0.1, 0.1, 0.2]] * 3])
    prediction = Prediction(
        np.zeros((1, 3, 7)), pointer, np.zeros((1, 3)), np.int32([[6, 4, 5, 2, 6]])
    )
    term = knowledge_term(1.0, prediction, knowledge, target)
    assert term.counted.tolist() == [[True, False, False]]
    np.testing.assert_allclose(term.values[0, 0], -np.log(0.5 * 0.2), rtol=1e-5)
