"""What all models share: embeddings, any encoder, and a word head with or without copying."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from d2tjax.config import parts
from d2tjax.data.batch import SourceBatch
from d2tjax.data.extras import NO_EXTRAS, Extras
from d2tjax.errors import D2TError
from d2tjax.layers.copying import Pointer
from d2tjax.layers.embeddings import FieldVectors, Lookup, TableEmbedding, WordEmbedding
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.convolution import ConvolutionEncoder, GatedConvolutionEncoder
from d2tjax.models.groups import BagEncoder, GraphEncoder, HierarchicalEncoder, TopicEncoder
from d2tjax.models.parts import Encoder, Readout, TableSizes
from d2tjax.models.recurrent import RecurrentEncoder
from d2tjax.models.second_source import BiSelective, ImageEncoder
from d2tjax.models.tables import DescriptorEncoder, RecordEncoder, TableEncoder
from d2tjax.models.transformer import TransformerEncoder
from d2tjax.seams import Memories, Memory, Params

_TAG_SCALE = 0.5
ENCODERS = {
    parts.RecurrentEncoder: RecurrentEncoder,
    parts.Transformer: TransformerEncoder,
    parts.TableTransformer: TableEncoder,
    parts.Records: RecordEncoder,
    parts.Descriptors: DescriptorEncoder,
    parts.Convolution: ConvolutionEncoder,
    parts.GatedConvolution: GatedConvolutionEncoder,
    parts.TopicGraph: GraphEncoder,
    parts.Hierarchical: HierarchicalEncoder,
    parts.Bag: BagEncoder,
    parts.Topics: TopicEncoder,
    parts.NoEncoder: TopicEncoder,
}


def _plugin(name: str) -> type[Encoder]:
    """Only modules with our prefix, so that a run folder cannot have any other imported."""
    module = f"d2tjax_{name}"
    try:
        kind: type[Encoder] = importlib.import_module(module).Plugin
    except (ImportError, AttributeError) as error:
        raise D2TError(
            f"model.encoder.name={name} needs the class Plugin in a module {module} ({error})"
        ) from error
    return kind


class Model(nn.Module):
    """A subclass adds a decoder. Called with (source, text, seeds), it must use all its weights."""

    config: parts.Model
    vocabulary: int
    fields: int
    rows: int = 1
    extras: Extras = NO_EXTRAS

    @property
    def sizes(self) -> TableSizes:
        return TableSizes(self.vocabulary, self.fields, self.rows)

    def setup(self) -> None:
        config = self.config
        self.words = WordEmbedding(self.vocabulary, config.embedding)
        self.table = TableEmbedding(self.fields, config.embedding)
        self.tags = [Lookup(len(labels), config.embedding) for labels in self.extras.tags]
        self.encoder, self.knowledge_encoder = self._new_encoder(), self._new_encoder()
        self.selection, self.image_encoder = BiSelective(), ImageEncoder(config.dropout)
        self.output = Linear(self.vocabulary, bias=getattr(config.decoder, "bias", True))
        self.copy_gate = Linear(1)
        self.field_vectors = FieldVectors(self.fields, config.field_size, config.position_size)
        self.source_words = Linear(config.embedding, bias=False)
        size = getattr(config.decoder, "size", None) or config.embedding
        self.pointer = Pointer(config.copy_head, size)

    @property
    def _new_encoder(self) -> Callable[..., Encoder]:
        config = self.config
        own = config.encoder
        kind = _plugin(own.name) if isinstance(own, parts.Plugin) else ENCODERS[type(own)]
        return functools.partial(kind, config.embedding, config.dropout, self.sizes, own)

    def prediction(self, memories: Memories, readout: Readout) -> Prediction:
        pointer = readout.attention if readout.pointer is None else readout.pointer
        if self.config.only_points:
            return Prediction.pointing(pointer, memories[0].copy_ids, self.vocabulary)
        # Rounded to integers or turned, a tied table is an output layer of its own.
        if self.config.is_tied and not self.has_variable("params", "output"):
            logits = product(readout.hidden, self.words.table)
        else:
            logits = self.output(readout.hidden)
        if memories[0].copy_keys is not None:
            return self.pointer(memories[0], readout.hidden, logits)
        copy_logit = self.copy_gate(readout.hidden)[..., 0] if self.config.copying else None
        prediction = Prediction(logits, pointer, copy_logit, memories[0].copy_ids)
        copyable = memories[0].copyable
        return prediction if copyable is None else prediction.copying_only(copyable)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray) -> Params:
        source = jax.tree.map(jnp.asarray, self.extras.blank_source())
        return self.init(key, source, source.ids, None)["params"]

    def _read_source(self, source: SourceBatch, seeds: Seeds) -> Memories:
        """The memory of the words, and one of their fields, the knowledge or the image."""
        config, x = self.config, self.words(source.ids)
        if config.table_features:
            x += self.table(source)
        for kind, table in enumerate(self.tags):
            assert source.tags is not None
            x += table(source.tags[..., kind]) * _TAG_SCALE
        if config.gates_fields or config.attends_to_fields:
            fields = self.field_vectors(source)
            x = jnp.concatenate([x, fields], -1) if config.gates_fields else x
        (memory,) = self.encoder(x, source, seeds)
        if self.extras.second == "template":
            memory = self.selection(memory, self._read_text(self.encoder, source.second, seeds))
        if config.has_own_pointer:
            memory = memory._replace(copy_keys=self.pointer.keys(memory.states))
        memories: Memories = (memory,)
        if config.attention == "multi_source":
            memories += (self._read_text(self.knowledge_encoder, source.second, seeds),)
        elif config.attention == "modality":
            assert source.image is not None
            memories += (self.image_encoder(source.image, memory, seeds),)
        if config.selective_read or config.edits:
            memories = tuple(map(self._with_echoes, memories))
        if not config.attends_to_fields:
            return memories
        numbers = jnp.minimum(source.fields, self.fields - 1)
        return *memories, Memory(fields, memory.mask, numbers, memory.summary)

    def _read_text(self, encoder: Encoder, ids: Int[Array, "B M"] | None, seeds: Seeds) -> Memory:
        assert ids is not None
        return encoder(self.words(ids), SourceBatch.of_text(ids), seeds)[0]

    def _with_echoes(self, memory: Memory) -> Memory:
        is_added = isinstance(self.config.decoder, parts.Blocks)
        return memory._replace(
            echoes=self.source_words(memory.states) if is_added else memory.states
        )

    @nn.nowrap
    def _with_weights(self, params: Params, methods: Sequence[str]) -> list[Callable[..., Any]]:
        call: Callable[..., Any] = functools.partial(self.apply, {"params": params})
        return [functools.partial(call, method=name) for name in methods]
