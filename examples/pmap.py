"""A run's loss and search under `jax.pmap`: python examples/pmap.py RUN FILE"""

import functools
import sys

import jax
import numpy as np

import d2tjax
from d2tjax.data.batch import END
from d2tjax.data.batching import Batches
from d2tjax.data.files import read_file
from d2tjax.decoding.settings import Knobs, Plan, Rows
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.runtime.generation import search

run = d2tjax.load(sys.argv[1])
params, config, count = jax.device_get(run.params), run.config, jax.local_device_count()
example = read_file(sys.argv[2], config.data, targets=True)[0]
encoded = [run.features.encode(example, config.data)] * count
batch = Batches(encoded, config.train.model_copy(update={"batch_size": count}), seed=0).at(0)


def by_device(tree):
    return jax.tree.map(lambda leaf: leaf.reshape(count, -1, *leaf.shape[1:]), tree)


# A loss is a sum over rows, so the devices' gradients add up to the whole batch's.
gradient = jax.grad(Likelihood(run.model, config.loss), has_aux=True)
summed = jax.pmap(lambda rows: jax.lax.psum(gradient(params, rows, jax.random.key(0)), "i"), "i")
_, sums = jax.device_get(summed(by_device(batch)))
print("loss per token:", sums["loss"][0] / sums["tokens"][0])

plan, knobs = Plan.of(config.decode, max_length=80), Knobs.of(config.decode)
rows = Rows(run.features.allowed(encoded, count), np.zeros((count, 2), np.uint32))
decode = jax.pmap(functools.partial(search, run.model, plan, (params, knobs)))
ids = jax.device_get(decode(by_device((batch.source, rows)))).tokens[0, 0, 0].tolist()
print(run.features.decode(ids[: ids.index(END)], encoded[0]))
