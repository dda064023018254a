"""What all models share: embeddings, any encoder, and a word head with or without copying."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from d2tjax.config import schema
from d2tjax.data.batch import SourceBatch
from d2tjax.layers.embeddings import TableEmbedding, WordEmbedding
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.parts import Readout
from d2tjax.models.recurrent import RecurrentEncoder
from d2tjax.models.transformer import TransformerEncoder
from d2tjax.seams import Memories, Params

ENCODERS = {schema.RecurrentEncoder: RecurrentEncoder, schema.Transformer: TransformerEncoder}

# The weights with an axis over the vocabulary, the fields or the sizes of a gap, and that axis.
WORD_AXES = {"words/table": 1, "output/kernel": 1, "output/bias": 0}
FIELD_AXES = {"table/field/embedding": 0}
COUNT_AXES = {"count/kernel": 1, "count/bias": 0}


class Model(nn.Module):
    """A subclass adds a decoder. Called with (source, text, seeds), it must use all its weights."""

    config: schema.Model
    vocabulary: int
    fields: int

    def setup(self) -> None:
        config = self.config
        self.words = WordEmbedding(self.vocabulary, config.embedding)
        self.table = TableEmbedding(self.fields, config.embedding)
        self.encoder = ENCODERS[type(config.encoder)](
            config.embedding, config.dropout, config.encoder
        )
        self.output = Linear(self.vocabulary)
        self.copy_gate = Linear(1)

    def prediction(self, memories: Memories, readout: Readout) -> Prediction:
        if isinstance(self.config.decoder, schema.Blocks):
            logits = product(readout.hidden, self.words.table)
        else:
            logits = self.output(readout.hidden)
        copy_logit = self.copy_gate(readout.hidden)[..., 0] if self.config.copying else None
        return Prediction(logits, readout.attention, copy_logit, memories[0].copy_ids)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray) -> Params:
        ids = jnp.zeros((1, 1), jnp.int32)
        return self.init(key, SourceBatch(ids, ids, ids), ids, None)["params"]

    def _read_source(self, source: SourceBatch, seeds: Seeds) -> Memories:
        x = self.words(source.ids)
        if self.config.table_features:
            x += self.table(source)
        return self.encoder(x, source, seeds)

    @nn.nowrap
    def _with_weights(self, params: Params, methods: Sequence[str]) -> list[Callable[..., Any]]:
        call: Callable[..., Any] = functools.partial(self.apply, {"params": params})
        return [functools.partial(call, method=name) for name in methods]
