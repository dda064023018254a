"""A convolutional encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from d2tjax.config import parts
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.pooling import Convolutions, masked_max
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
