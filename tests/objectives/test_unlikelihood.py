import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.config.schema import Loss
from d2tjax.data.batch import END
from d2tjax.layers.output import Prediction
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.objectives.unlikelihood import earlier_words_term, repeated, unwanted_term
from d2tjax.objectives.words import unknown_copies
from tests.helpers import VOCABULARY, random_batch, random_model

SOURCE, TARGET, *_ = BATCH = random_batch(target_length=9)
RANDOM = np.random.RandomState(0)
MIXED = Prediction(
    np.float32(RANDOM.randn(8, 9, VOCABULARY)),
    np.float32(RANDOM.dirichlet([1] * 5, (8, 9))),
    np.float32(RANDOM.randn(8, 9)),
    SOURCE.ids,
)
compiled_repeated = jax.jit(repeated, static_argnums=1)


def penalties(prediction):
    return -np.log(1 - np.exp(prediction.log_probs()))


@pytest.mark.parametrize("prediction", [MIXED, Prediction.pointing(*MIXED[1::2], VOCABULARY)])
def test_the_token_level_term_equals_a_plain_loop(prediction):
    each = np.minimum(np.nan_to_num(penalties(prediction), nan=99), -np.log(1e-5))
    expected = [
        [
            sum(each[row, at, c] for c in set(text[:at]) - {word} if c > END)
            for at, word in enumerate(text)
        ]
        for row, text in enumerate(TARGET)
    ]
    np.testing.assert_allclose(
        earlier_words_term(prediction, TARGET), expected, atol=2e-2, rtol=1e-4
    )


def test_only_the_token_that_would_complete_an_unwanted_phrase_is_penalised():
    values, is_unwanted = unwanted_term(MIXED, TARGET, [[4], [5, 6]])
    after_five, each = np.pad(TARGET == 5, ((0, 0), (1, 0)))[:, :-1], penalties(MIXED)
    np.testing.assert_allclose(values, each[..., 4] + after_five * each[..., 6], atol=1e-5)
    np.testing.assert_array_equal(is_unwanted, (TARGET == 4) | (after_five & (TARGET == 6)))


@given(st.lists(st.integers(4, 5), max_size=10))
def test_repeats_are_marked_as_by_a_plain_loop(text):
    expected = [False] * 10
    for at in range(len(text) - 2):
        if any(text[other : other + 3] == text[at : at + 3] for other in range(at)):
            expected[at : at + 3] = [True] * 3
    padded = np.int32([text + [0] * (10 - len(text))])
    assert compiled_repeated(padded, 3)[0].tolist() == expected


def test_the_last_n_gram_counts_and_the_first_occurrence_does_not():
    assert compiled_repeated(np.int32([[4, 5, 4, 5, 4]]), 2).tolist() == [[0, 0, 1, 1, 1]]


def test_the_terms_add_to_the_likelihood_and_the_sequence_level_reads_the_model_s_own_text():
    model, params = random_model("lstm")
    text = np.int32([[4, 5] * 4 + [END]] * 8)
    config = Loss(unlikelihood=0.5, sequence_unlikelihood=2.0)
    objective = Likelihood(model, config, write=lambda *_: text)
    loss, sums = jax.jit(objective)(params, BATCH, jax.random.key(0))
    np.testing.assert_allclose(
        loss, sums["nll"] + sums["unlikelihood"] / 2 + 2 * sums["repeats"], 1e-6
    )
    each = penalties(jax.jit(model.apply)({"params": params}, SOURCE, text, None))
    np.testing.assert_allclose(
        sums["repeats"], sum(each[:, at, text[0, at]].sum() for at in range(2, 8)), 1e-4
    )


def test_a_supervised_switch_copies_only_unknown_words_from_their_first_place():
    prediction = MIXED._replace(copy_ids=np.int32([[4, VOCABULARY + 1, VOCABULARY + 1]]))
    copies = unknown_copies(prediction, np.int32([[4, VOCABULARY + 1]]))
    assert copies.tolist() == [[[0, 0, 0], [0, 1, 0]]]
