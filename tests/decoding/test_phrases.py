import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.data.batch import END
from d2tjax.decoding.phrases import steer
from d2tjax.decoding.progress import Progress

LIMIT, WORDS = 12, st.integers(4, 6)
steered = jax.jit(steer, static_argnums=3)


@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=4), min_size=1, max_size=3), st.integers(0, 99)
)
def test_any_path_that_is_left_open_has_every_phrase(phrases, seed):
    random, table, text = np.random.RandomState(seed), np.zeros((1, 3, 4), np.int32), []
    for row, phrase in zip(table[0], phrases, strict=False):
        row[: len(phrase)] = phrase
    while END not in text:
        tokens = np.int32([[text + [0] * (LIMIT + 1 - len(text))]])
        now = Progress(np.int32([len(text)]), tokens, *[None] * 4)
        log_probs = np.full((1, 1, 8), -1e30, np.float32)
        log_probs[..., END : END + 1 if len(text) == LIMIT else None] = -1
        text.append(random.choice(np.flatnonzero(steered(log_probs, now, table, LIMIT) > -1e20)))
        assert len(text) <= LIMIT + 1
    spelt = "".join(map(str, text))
    assert all("".join(map(str, phrase)) in spelt for phrase in phrases)
