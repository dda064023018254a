"""An autoencoder of the texts, whose code is a model for the source's (Ma et al. 2018)."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.data.batch import SourceBatch
from d2tjax.layers.noise import Seeds
from d2tjax.models.parts import Encoder
from d2tjax.seams import Memory


class Codes(NamedTuple):
    """The pairs are of the source, and then of the text."""

    codes: Float[Array, "2 B D"]
    judged: Float[Array, "2 B"]
    """The discriminator's logits that a code is a text's, with a gradient for it alone."""
    fooling: Float[Array, "2 B"]
    """The same, with a gradient for the encoders alone."""


class Assistant(nn.Module):
    make_encoder: Callable[..., Encoder]

    @nn.compact
    def __call__(
        self, source: Memory, x: Float[Array, "B T D"], text: Int[Array, "B T"], seeds: Seeds
    ) -> Codes:
        (own,) = self.make_encoder(name="encoder")(x, SourceBatch.of_text(text), seeds)
        codes, frozen = jnp.stack([source.summary, own.summary]), jax.lax.stop_gradient
        weight = self.param("discriminator", nn.initializers.zeros, codes.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, ())
        return Codes(codes, frozen(codes) @ weight + bias, codes @ frozen(weight) + frozen(bias))


def with_only_code(memory: Memory, code: Float[Array, "B D"]) -> Memory:
    """A decoder starts from the code, and has one blank place to attend to."""
    blank = jax.tree.map(lambda leaf: jnp.zeros_like(leaf[:, :1]), memory)
    return blank._replace(mask=~blank.mask, summary=code)
