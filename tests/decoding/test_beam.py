import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.config.schema import Decode
from d2tjax.data.batch import END
from d2tjax.decoding.settings import NO_HYPOTHESIS, Knobs, Plan, Rows
from d2tjax.runtime.generation import search
from d2tjax.top_k import top_k
from tests.helpers import VOCABULARY, random_batch, random_model


@functools.cache
def compiled(name, plan):
    return jax.jit(functools.partial(search, random_model(name)[0], plan))


def decode(name, source, max_length, places=None, **settings):
    """For each row, its results as (words, score)."""
    config, count = Decode(**settings), len(source.ids)
    rows = Rows(
        np.tile(np.arange(VOCABULARY) >= END, (count, 1)), np.uint32([[i, 0] for i in range(count)])
    )
    found = compiled(name, Plan.of(config, max_length)._replace(places=places))(
        (random_model(name)[1], Knobs.of(config)), (source, rows)
    )
    return [
        [(tuple(t[: t.index(END)]), s) for t, s in zip(*row, strict=True) if s > NO_HYPOTHESIS]
        for row in zip(found.tokens.tolist(), found.scores.tolist(), strict=True)
    ]


def texts(results):
    return [[words for words, _ in row] for row in results]


def repeats(words, n):
    grams = [words[start : start + n] for start in range(len(words) - n + 1)]
    return len(set(grams)) < len(grams)


def scores_by_teacher_forcing(
    name, source, row, sequences, length_penalty=1.0, coverage_penalty=0.0
):
    model, params = random_model(name)
    width = max(map(len, sequences)) + 1
    target = np.array([[*words, END] + [0] * (width - 1 - len(words)) for words in sequences])
    copies = jax.tree.map(lambda leaf: leaf[[row] * len(sequences)], source)
    prediction = jax.jit(model.apply)({"params": params}, copies, target, None)
    real = target > 0
    log_prob = (prediction.target_log_probs(target)[0] * real).sum(1)
    coverage = (prediction.pointer * real[..., None]).sum(1)[:, source.ids[row] > 0]
    uncovered = np.log(np.clip(coverage, 1e-6, 1)).sum(1)
    return np.asarray(log_prob / real.sum(1) ** length_penalty + coverage_penalty * uncovered)


@pytest.mark.parametrize("name", ["lstm", "gru", "transformer"])
@pytest.mark.parametrize(
    ("penalties", "limits"),
    [
        ({"length_penalty": 0.0}, {"min_length": 0}),
        ({"length_penalty": 1.0, "coverage_penalty": 0.3}, {"min_length": 2}),
        ({"length_penalty": 0.6}, {"min_length": 1, "block_ngrams": 2}),
    ],
)
def test_a_wide_beam_equals_brute_force(name, penalties, limits):
    source = random_batch(rows=2).source
    found = decode(name, source, 3, beam_size=85, n_best=4, **penalties, **limits)
    sequences = [
        words
        for length in range(limits["min_length"], 4)
        for words in itertools.product(range(END + 1, VOCABULARY + 1), repeat=length)
        if not repeats(words, limits.get("block_ngrams", 9))
    ]
    for row, results in enumerate(found):
        scores = scores_by_teacher_forcing(name, source, row, sequences, **penalties)
        best = np.argsort(-scores)[:4]
        assert [words for words, _ in results] == [sequences[index] for index in best]
        np.testing.assert_allclose([score for _, score in results], scores[best], atol=1e-4)


@pytest.mark.parametrize("name", ["gru", "transformer"])
def test_long_results_keep_their_own_history(name):
    source = random_batch(rows=2).source
    for row, results in enumerate(decode(name, source, 70, beam_size=3, n_best=3, min_length=66)):
        sequences, scores = zip(*results, strict=True)
        np.testing.assert_allclose(
            scores, scores_by_teacher_forcing(name, source, row, sequences), atol=1e-4
        )


def test_greedy_takes_the_likeliest_word_at_each_step():
    model, params = random_model("lstm")
    source = random_batch().source
    found = texts(decode("lstm", source, 6, search="greedy", min_length=0))
    target = np.array([[*words, END] + [0] * (6 - len(words)) for (words,) in found])
    log_probs = jax.jit(model.apply)({"params": params}, source, target, None).log_probs()
    best = END + log_probs[..., END:].argmax(-1)
    assert ((best == target) | (target == 0))[:, :6].all()


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_n_best_lists_do_not_depend_on_the_batch(name):
    """github.com/OpenNMT/OpenNMT-py/issues/994"""
    source = random_batch(rows=16).source
    together = texts(decode(name, source, 12, beam_size=4, n_best=4))
    for row in range(16):
        alone = jax.tree.map(lambda leaf, row=row: leaf[row : row + 1], source)
        assert texts(decode(name, alone, 12, beam_size=4, n_best=4)) == [together[row]]


@pytest.mark.parametrize("name", ["gru", "transformer"])
@pytest.mark.parametrize("settings", [{"beam_size": 3, "n_best": 3}, {"search": "sample"}])
def test_rows_that_wait_for_a_place_get_the_same_results(name, settings):
    source = random_batch(rows=16).source
    source.ids[[0, 5, 15]] = 0
    together, queued = (texts(decode(name, source, 20, places, **settings)) for places in (None, 3))
    assert together == queued
    assert [row for row, found in enumerate(queued) if not found] == [0, 5, 15]


@pytest.mark.parametrize("length_penalty", [0.0, 0.7, 1.0, 2.0])
def test_the_best_result_does_not_depend_on_early_stopping_or_n_best(length_penalty):
    """github.com/OpenNMT/OpenNMT-py/issues/1320"""
    source = random_batch(rows=16).source
    best = [
        [
            row[0]
            for row in texts(
                decode("lstm", source, 12, beam_size=4, length_penalty=length_penalty, **more)
            )
        ]
        for more in ({"early_stop": False}, {"early_stop": True}, {"n_best": 4})
    ]
    assert best[0] == best[1] == best[2]


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(
    "settings", [{"beam_size": 4, "n_best": 4}, {"search": "greedy"}, {"search": "sample"}]
)
def test_no_blocked_ngram_appears_in_any_result(settings, n):
    """github.com/huggingface/transformers/issues/29635"""
    source = random_batch(rows=16).source

    def results(**blocking):
        rows = texts(decode("lstm", source, 12, min_length=6, **settings, **blocking))
        return [words for row in rows for words in row]

    assert any(repeats(words, n) for words in results())
    blocked = results(block_ngrams=n)
    assert len(blocked) >= 12
    assert not any(repeats(words, n) for words in blocked)
    assert min(map(len, blocked)) >= 6


@given(st.integers(0, 1000), st.sampled_from([1, 5]), st.sampled_from([64, 1280, 1283]))
def test_top_k_equals_a_sort(seed, k, size):
    scores = np.float32(np.random.RandomState(seed).normal(size=(3, size)))
    scores[0, 40:45] += 9
    values, places = jax.jit(top_k, static_argnums=1)(scores, k)
    np.testing.assert_array_equal(places, np.argsort(-scores)[:, :k])
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :k])
