"""Any encoder with any autoregressive decoder, with or without copying."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from d2tjax.config import schema
from d2tjax.data.batch import BEGIN, SourceBatch
from d2tjax.layers.embeddings import TableEmbedding, WordEmbedding
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.parts import Readout
from d2tjax.models.recurrent import RecurrentDecoder, RecurrentEncoder
from d2tjax.models.transformer import TransformerDecoder, TransformerEncoder
from d2tjax.seams import Aux, Memories, Params, State, Stepper

ENCODERS = {schema.RecurrentEncoder: RecurrentEncoder, schema.Transformer: TransformerEncoder}
DECODERS = {schema.RecurrentDecoder: RecurrentDecoder, schema.Transformer: TransformerDecoder}

# The weights that have an axis over the vocabulary or over the fields, with that axis.
WORD_AXES = {"words/table": 1, "output/kernel": 1, "output/bias": 0}
FIELD_AXES = {"table/field/embedding": 0}


class Seq2Seq(nn.Module):
    config: schema.Model
    vocabulary: int
    fields: int

    def setup(self) -> None:
        config = self.config
        shared = config.embedding, config.dropout
        self.words = WordEmbedding(self.vocabulary, config.embedding)
        self.table = TableEmbedding(self.fields, config.embedding)
        self.encoder = ENCODERS[type(config.encoder)](*shared, config.encoder)
        self.decoder = DECODERS[type(config.decoder)](*shared, config.decoder)
        self.output = Linear(self.vocabulary)
        self.copy_gate = Linear(1)

    def __call__(self, source: SourceBatch, target: Int[Array, "B T"], seeds: Seeds) -> Prediction:
        """The prediction of each word of `target` from the words before it."""
        memories = self.encode(source, seeds)
        previous = jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=BEGIN)
        return self._predict(self.decoder(memories, self.words(previous), seeds), memories)

    def encode(self, source: SourceBatch, seeds: Seeds = None) -> Memories:
        x = self.words(source.ids)
        if self.config.table_features:
            x += self.table(source)
        return self.decoder.prepare(self.encoder(x, source, seeds))

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        return self.decoder.start(memories, hypotheses, steps)

    def step(
        self, memories: Memories, state: State, token: Int[Array, "B K"], position: Int[Array, " B"]
    ) -> tuple[Float[Array, "B K X"], State, Aux]:
        readout, state = self.decoder.step(memories, state, self.words(token), position)
        prediction = self._predict(readout, memories)
        gate = None if prediction.copy_logit is None else jax.nn.sigmoid(prediction.copy_logit)
        return prediction.log_probs(), state, Aux(readout.attention, gate)

    def _predict(self, readout: Readout, memories: Memories) -> Prediction:
        if isinstance(self.config.decoder, schema.Transformer):
            logits = product(readout.hidden, self.words.table)
        else:
            logits = self.output(readout.hidden)
        copy_logit = self.copy_gate(readout.hidden)[..., 0] if self.config.copying else None
        return Prediction(logits, readout.attention, copy_logit, memories[0].copy_ids)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray) -> Params:
        ids = jnp.zeros((1, 1), jnp.int32)
        return self.init(key, SourceBatch(ids, ids, ids), ids, None)["params"]

    @nn.nowrap
    def stepper(self, params: Params) -> Stepper:
        call: Callable[..., Any] = functools.partial(self.apply, {"params": params})
        return Stepper(*(functools.partial(call, method=name) for name in Stepper._fields))
