"""Encoders that read a table by its structure, and not as a sequence."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from d2tjax.config import parts
from d2tjax.data.batch import GROUP, MAX_POSITION, NAME, PAD, SourceBatch
from d2tjax.layers.embeddings import Lookup, WordEmbedding
from d2tjax.layers.linear import Linear, product
from d2tjax.layers.noise import Dropout, Seeds
from d2tjax.layers.pooling import masked_max
from d2tjax.layers.transformer import Bias
from d2tjax.models.parts import Encoder
from d2tjax.models.transformer import TransformerEncoder
from d2tjax.seams import Memories, Memory

_RELATIONS = 5
# Adam moves a weight by about the learning rate in a step, which is too slow for a logit.
_BIAS_SCALE = 8.0
_DESCRIPTOR_POSITIONS = 10


def row_members(source: SourceBatch, rows: int) -> Bool[Array, "B rows S"]:
    """The tokens of each row. Rows past the last that training had are part of that one."""
    numbers = jnp.minimum(source.rows, rows - 1)[:, None]
    return (numbers == jnp.arange(rows)[:, None]) & (source.ids != PAD)[:, None]


def _means(members: Bool[Array, "B R S"], x: Float[Array, "B S D"]) -> Float[Array, "B R D"]:
    return product(members / jnp.maximum(members.sum(-1, keepdims=True), 1), x)


def of_own_row(
    source: SourceBatch, rows: int, role: int, x: Float[Array, "B S D"]
) -> Float[Array, "B S D"]:
    """For each token, the mean `x` of its row's tokens that have the `role`."""
    members = row_members(source, rows)
    means = _means(members & (source.roles == role)[:, None], x)
    return product(members.mT.astype(jnp.float32), means)


class TableEncoder(TransformerEncoder):
    """A Transformer that knows a token's cell, but not its place in the sequence."""

    config: parts.TableTransformer

    def setup(self) -> None:
        super().setup()
        self.field = Lookup(self.table.fields, self.width)
        self.row = Lookup(self.table.rows, self.width)
        self.position = Lookup(MAX_POSITION + 1, self.width)
        self.remaining = Lookup(MAX_POSITION + 1, self.width)
        if self.config.structure_bias:
            shape = self.config.layers, _RELATIONS, self.config.heads
            self.bias = self.param("bias", nn.initializers.normal(1 / _BIAS_SCALE), shape)

    def _placed(
        self, x: Float[Array, "B S D"], source: SourceBatch
    ) -> tuple[Float[Array, "B S D"], list[Bias]]:
        cell = self.field(source.fields) + self.row(source.rows)
        x += (cell + self.position(source.positions) + self.remaining(source.remaining)) / 2
        return x, [self._bias(layer, source) for layer in range(self.config.layers)]

    def _bias(self, layer: int, source: SourceBatch) -> Bias:
        if not self.config.structure_bias:
            return None

        def apart(column: Array) -> Array:
            return column[:, None, :] - column[:, :, None]

        row, field, step = (
            apart(source.rows) == 0,
            apart(source.fields) == 0,
            apart(source.positions),
        )
        cell = row & field
        relations = row, field, cell, cell & (step == 1), cell & (step == -1)
        weights = _BIAS_SCALE * self.bias[layer][..., None, None]
        terms = (related[:, None] * own for related, own in zip(relations, weights, strict=True))
        return jnp.asarray(sum(terms))


class RecordEncoder(Encoder):
    """Each record alone, from its value, entity, type and side (Wiseman et al. 2017)."""

    config: parts.Records

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids, rows = jnp.asarray(source.ids), self.table.rows
        entity, side = (of_own_row(source, rows, role, x) for role in (NAME, GROUP))
        kind = Lookup(self.table.fields, self.width, name="field")(source.fields)
        features = Dropout(self.dropout)(jnp.concatenate([x, entity, kind, side], -1), seeds)
        records = jax.nn.relu(Linear(self.config.size, name="record")(features))
        summary = _means(row_members(source, rows), records).reshape(len(x), -1)
        return (Memory(records, ids != PAD, ids, summary),)


class DescriptorEncoder(Encoder):
    """Each distinct word by the fields and positions where it stands (Lebret et al. 2016)."""

    config: parts.Descriptors

    @nn.compact
    def __call__(self, x: Float[Array, "B S D"], source: SourceBatch, seeds: Seeds) -> Memories:
        ids, fields = jnp.asarray(source.ids), jnp.minimum(source.fields, self.table.fields - 1)
        mask, length = ids != PAD, ids.shape[1]

        def described(name: str, positions: Array) -> Float[Array, "B S D"]:
            table = Lookup(self.table.fields * _DESCRIPTOR_POSITIONS, self.width, name=name)
            return table(
                fields * _DESCRIPTOR_POSITIONS + positions.clip(1, _DESCRIPTOR_POSITIONS) - 1
            )

        places = [described("start", source.positions), described("end", source.remaining)]
        first = (ids[:, :, None] == ids[:, None]).argmax(-1)
        is_first = mask & (first == jnp.arange(length))
        highest = jax.vmap(lambda each, at: jax.ops.segment_max(each, at, length))(
            jnp.concatenate(places, -1), first
        )
        size = self.config.size
        words = WordEmbedding(self.table.words, size, name="words")(ids)
        whole = jnp.concatenate([Lookup(self.table.fields, size, name="field")(fields), words], -1)
        states = jnp.where(is_first[..., None], highest, 0)
        return (Memory(states, is_first, ids, masked_max(whole, mask)),)
