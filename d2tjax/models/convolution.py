"""Convolutional encoders."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from d2tjax.config import parts
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.linear import Linear
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.pooling import Convolutions, masked_max, windows
from d2tjax.models.parts import Encoder
from d2tjax.seams import Memories, Memory

_WIDTHS = (2, 3, 5)


class ConvolutionEncoder(Encoder):
    config: parts.Convolution

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids = jnp.asarray(source.ids)
        mask = ids != PAD
        states = Convolutions(_WIDTHS, self.config.size)(Dropout(self.dropout)(x, seeds), mask)
        return (Memory(states, mask, ids, masked_max(states, mask)),)


class GatedConvolutionEncoder(Encoder):
    """Residual blocks of gated linear units, each three tokens wide."""

    config: parts.GatedConvolution

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids = jnp.asarray(source.ids)
        mask = ids != PAD
        for layer in range(self.config.layers):
            near = windows(Dropout(self.dropout)(x, seeds), mask, 3)
            x += jax.nn.glu(Linear(self.width, parts=2, name=f"block_{layer}")(near))
        return (Memory(x, mask, ids, masked_max(x, mask)),)
