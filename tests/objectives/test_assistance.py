import jax
import numpy as np

from d2tjax.config.schema import Loss
from d2tjax.models.assistant import Codes
from d2tjax.objectives.assistance import code_terms
from d2tjax.objectives.likelihood import Likelihood
from tests.helpers import random_batch, random_model


def test_equal_codes_are_at_no_distance():
    codes = Codes(np.ones((2, 3, 4)), *np.zeros((2, 2, 3)))
    assert not code_terms(codes, np.ones((3, 5), bool), Loss())["distance"].values.any()


def test_each_term_trains_its_own_parts_whatever_the_order_of_the_rows():
    model, params = random_model("superae")

    @jax.jit
    def sums_and_gradient(batch, weights):
        sums, pull = jax.vjp(lambda own: Likelihood(model, Loss())(own, batch)[1], params)
        return sums, pull({name: weights.get(name, 0.0) for name in sums})[0]

    names, batch = ("distance", "discriminator", "adversarial", "autoencoder_nll"), random_batch()
    reached = {}
    for name in names:
        weights = {own: float(own == name) for own in names}
        sums, found = sums_and_gradient(batch, weights)
        parts = {
            "source": found["encoder"],
            "text": found["assistant"]["encoder"],
            "judge": found["assistant"]["discriminator"],
            "decoder": found["decoder"],
        }
        reached[name] = {
            key for key, own in parts.items() if any(map(np.any, jax.tree.leaves(own)))
        }
    assert reached == {
        "distance": {"source", "text"},
        "discriminator": {"judge"},
        "adversarial": {"source", "text"},
        "autoencoder_nll": {"text", "decoder"},
    }
    shuffled, _ = sums_and_gradient(jax.tree.map(lambda leaf: leaf[::-1], batch), weights)
    np.testing.assert_allclose(shuffled["distance"], sums["distance"], rtol=1e-5)
