import jax.numpy as jnp
import pytest

from d2tjax.data.batch import UNKNOWN
from d2tjax.decoding.constraints import replace_unknown
from d2tjax.decoding.progress import Progress
from d2tjax.seams import Memory

VOCABULARY = 10


@pytest.mark.parametrize(("source", "word"), [([5, 11, 12], 12), ([5, 11, 6], 11), ([5, 6, 7], 5)])
def test_an_unknown_word_is_replaced_by_an_unknown_source_word_before_any_other(source, word):
    now = Progress(jnp.array([2]), jnp.array([[[4, UNKNOWN]]]), None, None, None, None)
    memory = Memory(None, jnp.ones((1, 3), bool), jnp.array([source]), None)
    attention, allowed = jnp.array([[[0.6, 0.1, 0.3]]]), jnp.ones((1, VOCABULARY), bool)
    assert replace_unknown(now, attention, memory, allowed).tokens.tolist() == [[[4, word]]]
