import functools

import jax
import numpy as np
import pytest

from d2tjax.config.schema import Decode
from d2tjax.data.batch import BEGIN, END, PAD, Hints
from d2tjax.decoding.drafts import propose
from d2tjax.decoding.settings import Knobs, Plan, Rows
from d2tjax.runtime.generation import search
from tests.helpers import VOCABULARY, random_batch, random_model


def hints_of(ids):
    ones = np.ones(ids.shape, np.float32)
    return Hints(np.int32(ids), ones, 0.9 * ones)


@pytest.mark.parametrize(("name", "places"), [("t5", 3), ("transformer", None)])
def test_the_text_is_the_greedy_one_whatever_the_hints(name, places):
    (model, params), config = random_model(name), Decode(search="greedy")
    plan, source = Plan.of(config, 9)._replace(places=places), random_batch().source
    plain, drafting = (
        jax.jit(functools.partial(search, model, plan._replace(drafted=n))) for n in (0, 5)
    )
    rows = Rows(np.tile(np.arange(VOCABULARY) >= END, (8, 1)), np.zeros((8, 2), np.uint32))
    random = np.random.RandomState(0)
    for least in (0, 4, 9):
        shared = params, Knobs.of(Decode(search="greedy", min_length=least))
        greedy = plain(shared, (source, rows))
        right = np.pad(greedy.tokens[:, 0], ((0, 0), (0, 30)))
        noise = random.randint(VOCABULARY, size=right.shape)
        for share in (0, 0.2, 1):
            hints = hints_of(np.where(random.rand(*right.shape) < share, noise, right))
            found = drafting(shared, (source, rows._replace(hints=hints)))
            np.testing.assert_array_equal(found.tokens, greedy.tokens)
            np.testing.assert_allclose(found.scores, greedy.scores, atol=1e-4)


def test_a_tree_follows_the_hints_that_the_text_ends_with_and_shares_their_opening():
    ids = np.pad([BEGIN, 9, 9, PAD, 4, 5, 6, 7, PAD, 4, 5, 8], (0, 30))
    words, lineage = jax.jit(propose, static_argnums=3)(np.int32([4, 0, 0]), 1, hints_of(ids), 5)
    paths = {tuple(words[own].tolist()) for own in lineage}
    assert paths == {(4,), (4, 5), (4, 5, 6), (4, 5, 8), (4, 5, 6, 7)}
