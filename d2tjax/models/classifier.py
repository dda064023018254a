"""Any encoder, reading a text, with a logit for each label."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.config import parts
from d2tjax.data.batch import ENTITY, NUMBER, SourceBatch
from d2tjax.layers.embeddings import Lookup
from d2tjax.layers.linear import Linear
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.pooling import masked_max
from d2tjax.models.base import Model

_FARTHEST = 40


class Classifier(Model):
    labels: int = 1

    def setup(self) -> None:
        super().setup()
        assert isinstance(self.config.decoder, parts.Classifier)
        self.offsets = [Lookup(2 * _FARTHEST + 1, self.config.embedding // 2) for _ in range(2)]
        self.hidden = Linear(self.config.decoder.size or 1)
        self.hidden_dropout = Dropout(self.config.dropout)
        self.label = Linear(self.labels)

    def __call__(
        self, source: SourceBatch, target: Int[Array, "B T"] | None = None, seeds: Seeds = None
    ) -> Float[Array, "B labels"]:
        config, x = self.config.decoder, self.words(source.ids)
        assert isinstance(config, parts.Classifier)
        if config.kind == "relations":
            places = jnp.arange(x.shape[1])
            for table, role in zip(self.offsets, (ENTITY, NUMBER), strict=True):
                offsets = places - (source.roles == role).argmax(-1)[:, None]
                x = jnp.concatenate([x, table(offsets + _FARTHEST)], -1)
        memory, *_ = self.encoder(x, source, seeds)
        read = masked_max(memory.states, memory.mask) if config.pooling == "max" else memory.summary
        if config.size:
            read = jax.nn.relu(self.hidden(read))
        return self.label(self.hidden_dropout(read, seeds))
