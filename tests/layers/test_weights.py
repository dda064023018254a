import sys
import types

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import traverse_util

from d2tjax.config import parts
from d2tjax.data.batch import PAD
from d2tjax.layers import weights
from d2tjax.layers.linear import TURNED
from d2tjax.layers.pooling import masked_mean
from d2tjax.models.parts import Encoder
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.seams import Memory
from tests.helpers import VOCABULARY, assert_trees_close, random_batch, random_model


def first_step(model, params, hypotheses=2):
    def step(params, source):
        stepper = model.stepper(params)
        memories = stepper.encode(source)
        state, words = stepper.start(memories, hypotheses, 3), source.ids[:, :hypotheses]
        return jax.numpy.exp(stepper.step(memories, state, words, np.zeros(len(words), int))[0])

    return jax.jit(step)(params, random_batch().source)


@pytest.mark.parametrize("name", ["transformer", "t5", "gru"])
def test_turned_weights_give_the_same_words_without_the_usual_ones(name, monkeypatch):
    """The encoder has 40 rows and the decoder 16, so both ways to multiply are taken."""
    monkeypatch.setattr(weights, "_WORTH_TURNING", 1)
    model, params = random_model(name)
    flat = traverse_util.flatten_dict(weights.turned(params, model.config))
    replaced = [(*path[:-2], path[-1]) for path in flat if TURNED in path]
    assert ("output", "kernel") in replaced
    unread = {path: np.nan * flat[path] for path in replaced}
    found = first_step(model, traverse_util.unflatten_dict(flat | unread))
    assert_trees_close(found, first_step(model, params))


@pytest.mark.parametrize("form", ["turned", "int8"])
def test_a_plugin_with_a_layer_of_flax_keeps_its_meaning(form, monkeypatch):
    class Plugin(Encoder):
        config: parts.Plugin

        @nn.compact
        def __call__(self, x, source, seeds):
            x, mask = nn.Dense(8)(x), source.ids != PAD
            return (Memory(x, mask, source.ids, masked_mean(x, mask)),)

    monkeypatch.setitem(sys.modules, "d2tjax_dense", types.SimpleNamespace(Plugin=Plugin))
    monkeypatch.setattr(weights, "_WORTH_TURNING", 1)
    encoder = {"kind": "plugin", "name": "dense", "size": 8}
    config = parts.Model(embedding=8, encoder=encoder, decoder={"kind": "lstm", "size": 8})
    model = Seq2Seq(config, VOCABULARY, 3)
    params = jax.jit(model.initial_params)(jax.random.key(0))
    if form == "turned":
        changed = weights.turned(params, config)
    else:
        changed = weights.for_decoding(params, np.int8, config)
    assert_trees_close(first_step(model, changed), first_step(model, params), 0.01)
