"""What all models share: embeddings, any encoder, and a word head with or without copying."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from d2tjax.config import parts
from d2tjax.data.batch import SourceBatch
from d2tjax.layers.copying import Pointer
from d2tjax.layers.embeddings import FieldVectors, TableEmbedding, WordEmbedding
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.convolution import ConvolutionEncoder
from d2tjax.models.parts import Readout, TableSizes
from d2tjax.models.recurrent import RecurrentEncoder
from d2tjax.models.tables import DescriptorEncoder, RecordEncoder, TableEncoder
from d2tjax.models.transformer import TransformerEncoder
from d2tjax.seams import Memories, Memory, Params

ENCODERS = {
    parts.RecurrentEncoder: RecurrentEncoder,
    parts.Transformer: TransformerEncoder,
    parts.TableTransformer: TableEncoder,
    parts.Records: RecordEncoder,
    parts.Descriptors: DescriptorEncoder,
    parts.Convolution: ConvolutionEncoder,
}


class Model(nn.Module):
    """A subclass adds a decoder. Called with (source, text, seeds), it must use all its weights."""

    config: parts.Model
    vocabulary: int
    fields: int
    rows: int = 1

    @property
    def sizes(self) -> TableSizes:
        return TableSizes(self.vocabulary, self.fields, self.rows)

    def setup(self) -> None:
        config = self.config
        self.words = WordEmbedding(self.vocabulary, config.embedding)
        self.table = TableEmbedding(self.fields, config.embedding)
        self.encoder = ENCODERS[type(config.encoder)](
            config.embedding, config.dropout, self.sizes, config.encoder
        )
        self.output = Linear(self.vocabulary, bias=getattr(config.decoder, "bias", True))
        self.copy_gate = Linear(1)
        self.field_vectors = FieldVectors(self.fields, config.field_size, config.position_size)
        self.source_words = Linear(config.embedding, bias=False)
        size = getattr(config.decoder, "size", None) or config.embedding
        self.pointer = Pointer(config.copy_head, size)

    def prediction(self, memories: Memories, readout: Readout) -> Prediction:
        # Rounded to integers, a tied table is an output layer of its own.
        if self.config.is_tied and not self.has_variable("params", "output"):
            logits = product(readout.hidden, self.words.table)
        else:
            logits = self.output(readout.hidden)
        if memories[0].copy_keys is not None:
            return self.pointer(memories[0], readout.hidden, logits)
        copy_logit = self.copy_gate(readout.hidden)[..., 0] if self.config.copying else None
        return Prediction(logits, readout.attention, copy_logit, memories[0].copy_ids)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray) -> Params:
        ids = jnp.zeros((1, 1), jnp.int32)
        return self.init(key, SourceBatch(*[ids] * len(SourceBatch._fields)), ids, None)["params"]

    def _read_source(self, source: SourceBatch, seeds: Seeds) -> Memories:
        """The memory of the words, and one of their fields for a decoder that attends to those."""
        config, x = self.config, self.words(source.ids)
        if config.table_features:
            x += self.table(source)
        if config.gates_fields or config.attends_to_fields:
            fields = self.field_vectors(source)
            x = jnp.concatenate([x, fields], -1) if config.gates_fields else x
        (memory,) = self.encoder(x, source, seeds)
        if config.copying and config.copy_head != "gate":
            memory = memory._replace(copy_keys=self.pointer.keys(memory.states))
        if config.selective_read or config.edits:
            is_added = isinstance(config.decoder, parts.Blocks)
            echoes = self.source_words(memory.states) if is_added else memory.states
            memory = memory._replace(echoes=echoes)
        if not config.attends_to_fields:
            return (memory,)
        numbers = jnp.minimum(source.fields, self.fields - 1)
        return memory, Memory(fields, memory.mask, numbers, memory.summary)

    @nn.nowrap
    def _with_weights(self, params: Params, methods: Sequence[str]) -> list[Callable[..., Any]]:
        call: Callable[..., Any] = functools.partial(self.apply, {"params": params})
        return [functools.partial(call, method=name) for name in methods]
