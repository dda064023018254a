"""Optax optimisers and schedules from the `train` settings."""

import jax
import jax.numpy as jnp
import optax

from d2tjax.config.schema import Train
from d2tjax.layers.weights import ADAPTER
from d2tjax.seams import Params


def learning_rate(config: Train, planned_steps: int) -> optax.Schedule:
    """A linear warm-up, then the decay. `train.steps` cuts this curve short but never bends it."""
    peak, warmup = config.learning_rate, min(config.warmup, planned_steps // 2)
    remaining = planned_steps - warmup
    decay = {
        "linear": optax.linear_schedule(peak, 0.0, remaining),
        "cosine": optax.cosine_decay_schedule(peak, remaining),
        "inverse_sqrt": lambda step: peak * jnp.sqrt((warmup + 1) / (warmup + 1 + step)),
        "constant": optax.constant_schedule(peak),
    }[config.schedule]
    if not warmup:
        return decay
    return optax.join_schedules(
        [optax.linear_schedule(peak / warmup, peak, warmup), decay], [warmup]
    )


def _by_size_of_weights() -> optax.GradientTransformation:
    """Adafactor's steps are relative. Adapters start at zero, so theirs cannot be."""

    def relative(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: path[-1].key not in ADAPTER, params)

    return optax.masked(optax.scale_by_param_block_rms(), relative)


def optimiser(config: Train) -> optax.GradientTransformation:
    """Gives the direction of an update; the step scales it by the learning rate."""
    scaling = {
        "adam": optax.scale_by_adam(b2=0.98),
        "adafactor": optax.chain(
            optax.scale_by_factored_rms(), optax.clip_by_block_rms(1.0), _by_size_of_weights()
        ),
        "adagrad": optax.scale_by_rss(initial_accumulator_value=0.1),
        "sgd": optax.identity(),
    }[config.optimiser]
    parts = [optax.clip_by_global_norm(config.clip_norm)] if config.clip_norm else []
    parts.append(scaling)
    if config.weight_decay:
        matrices = lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params)  # noqa: E731
        parts.append(optax.add_decayed_weights(config.weight_decay, matrices))
    return optax.chain(*parts)
