import itertools

import jax
import jax.numpy as jnp
import numpy as np

from d2tjax.layers.noise import Dropout, chance, row_seeds


def test_masks_have_the_rate_and_are_uncorrelated():
    def mask(key, purpose):
        seeds = row_seeds(jax.random.key(key), jnp.arange(100))
        return np.asarray(chance(0.3, seeds, purpose, jnp.arange(2000)[None]))

    base = mask(0, "a")
    assert abs(base.mean() - 0.3) < 0.005
    shifted = [np.roll(base, 1, 0), np.roll(base, 1, 1), np.roll(base, 128, 1)]
    for one, other in itertools.combinations([base, mask(1, "a"), mask(0, "b"), *shifted], 2):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01


def test_dropout_keeps_the_mean_and_ignores_other_rows_and_padding():
    seeds = row_seeds(jax.random.key(0), jnp.arange(8))
    whole = Dropout(0.25).apply({}, jnp.ones((8, 50, 64)), seeds)
    assert abs(whole.mean() - 1) < 0.02
    np.testing.assert_array_equal(
        Dropout(0.25).apply({}, jnp.ones((2, 9, 64)), seeds[6:]), whole[6:, :9]
    )
