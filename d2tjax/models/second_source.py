"""How a template gates a text's states, and how an image becomes a memory."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from d2tjax.data.batch import PAD, Image
from d2tjax.layers.linear import Linear
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.seams import Memory


class BiSelective(nn.Module):
    """The template gates each state, as far as the article trusts it (Wang, Quan and Wang 2019)."""

    @nn.compact
    def __call__(self, article: Memory, template: Memory) -> Memory:
        states, width = article.states, article.summary.shape[-1]
        of_template = Linear(states.shape[-1], name="of_template")(template.summary)[:, None]
        gate = jax.nn.sigmoid(
            Linear(states.shape[-1], False, name="of_state")(states) + of_template
        )
        # Scaled, or a sum this long would saturate the sigmoid from the start.
        match = (Linear(width, name="trust")(template.summary) * article.summary).sum(
            -1
        ) / width**0.5
        trust = (jax.nn.sigmoid(match) * template.mask.any(-1))[:, None, None]
        return article._replace(states=states * (trust * gate + 1 - trust))


class ImageEncoder(nn.Module):
    """Features are standardised, since a vision model's can be large enough to jam a gate."""

    dropout: float

    @nn.compact
    def __call__(self, image: Image, text: Memory, seeds: Seeds) -> Memory:
        def project(name: str, features: jax.Array) -> jax.Array:
            x = Dropout(self.dropout, name=f"{name}_dropout")(jax.nn.standardize(features), seeds)
            return jnp.tanh(Linear(text.states.shape[-1], name=name)(x))

        states = project("patches", image.patches)
        mask = text.mask.any(-1, keepdims=True).repeat(states.shape[1], 1)
        return Memory(states, mask, jnp.full(mask.shape, PAD), project("scene", image.scene))
