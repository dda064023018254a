"""The Levenshtein Transformer: any encoder, and the delete, count and word heads.

A canvas argument may hold K canvases for each row, one after the other; results are then B x K*T.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.canvas import HOLE, Canvas, lengths
from d2tjax.config import parts
from d2tjax.data.batch import PAD, SourceBatch
from d2tjax.layers.copying import selective_read
from d2tjax.layers.linear import Linear
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.layers.positions import sinusoids
from d2tjax.models.base import Model
from d2tjax.models.parts import Readout
from d2tjax.models.transformer import TransformerDecoder
from d2tjax.seams import Editor, Memories, Params, Verdict

_WORD_STACK = "decoder"
# For each value of `apart`, the stacks of blocks that the delete and the count head read.
_STACKS = {
    "none": (_WORD_STACK, _WORD_STACK),
    "delete": ("delete_decoder", _WORD_STACK),
    "count": (_WORD_STACK, "count_decoder"),
    "both": ("edit_decoder", "edit_decoder"),
    "each": ("delete_decoder", "count_decoder"),
}


class Levenshtein(Model):
    longest_gap: int = 1
    """The most words that one round can insert in one place."""

    def setup(self) -> None:
        super().setup()
        config, width = self.config.decoder, self.config.embedding
        assert isinstance(config, parts.Levenshtein)
        exits = (config.delete_layers or config.layers, config.count_layers or config.layers)
        self.exits = tuple(zip(_STACKS[config.apart], exits, strict=True))
        self.depths = {
            name: max(layers for other, layers in self.exits if other == name)
            for name, _ in self.exits
        }
        self.stacks = {
            name: TransformerDecoder(
                width,
                self.config.dropout,
                self.sizes,
                config.model_copy(update={"layers": layers}),
                name=name,
            )
            for name, layers in (dict(self.depths) | {_WORD_STACK: config.layers}).items()
        }
        self.hole = self.param("hole", nn.initializers.normal(1.0), (width,))
        self.revising = self.param("revising", nn.initializers.zeros, (width,))
        self.distance = Linear(width, bias=False)
        self.neighbours = Linear(width, bias=False)
        self.delete_norm, self.delete = nn.LayerNorm(), Linear(1)
        self.count_norm, self.count = nn.LayerNorm(), Linear(self.longest_gap + 1)

    def __call__(
        self, source: SourceBatch, canvas: Canvas, seeds: Seeds
    ) -> tuple[Verdict, Prediction]:
        memories, revising = self.encode(source, seeds), jnp.zeros(len(canvas), bool)
        words = self.prediction(memories, self.fill(memories, canvas, revising, seeds))
        return self.inspect(memories, canvas, revising, seeds), words

    def encode(self, source: SourceBatch, seeds: Seeds = None) -> Memories:
        (memory,) = self._read_source(source, seeds)
        keys = {name: stack.prepare((memory,))[0].keys for name, stack in self.stacks.items()}
        return (memory._replace(keys=keys),)

    def inspect(
        self, memories: Memories, canvas: Canvas, revising: Bool[Array, " B"], seeds: Seeds = None
    ) -> Verdict:
        x = self._embed(memories, canvas, revising)
        read = {
            name: self._read(name, memories, canvas, x, seeds, layers)
            for name, layers in self.depths.items()
        }
        to_delete, to_count = (read[name][layers - 1].hidden for name, layers in self.exits)
        left = self.count_norm(to_count)
        counts = self.count(jnp.concatenate([left, jnp.roll(left, -1, 1)], -1))
        return Verdict(self.delete(self.delete_norm(to_delete))[..., 0], counts)

    def fill(
        self, memories: Memories, canvas: Canvas, revising: Bool[Array, " B"], seeds: Seeds = None
    ) -> Readout:
        x = self._embed(memories, canvas, revising)
        *_, last = self._read(_WORD_STACK, memories, canvas, x, seeds)
        return last._replace(hidden=self.stacks[_WORD_STACK].norm(last.hidden))

    def choose(
        self, memories: Memories, readout: Readout, allowed: Bool[Array, "B V"]
    ) -> tuple[Int[Array, "B N"], Float[Array, "B N"]]:
        return self.prediction(memories, readout).best_words(allowed)

    @nn.nowrap
    def editor(self, params: Params) -> Editor:
        return Editor(*self._with_weights(params, Editor._fields))

    def _embed(
        self, memories: Memories, canvas: Canvas, revising: Bool[Array, " B"]
    ) -> Float[Array, "B*K T D"]:
        (memory,), config = memories, self.config.decoder
        assert isinstance(config, parts.Levenshtein)
        x = jnp.where((canvas == HOLE)[..., None], self.hole, self.words(canvas))
        if config.neighbours:
            # Attention is slow to learn to look next door, which is where a doubled word shows.
            around = jnp.pad(x * (canvas != PAD)[..., None], ((0, 0), (1, 1), (0, 0)))
            x += 0.5 * self.neighbours(jnp.concatenate([around[:, :-2], around[:, 2:]], -1))
        if config.distance_to_end:
            distances = lengths(canvas)[:, None] - 1 - jnp.arange(canvas.shape[1])
            x += self.distance(sinusoids(*x.shape[1:])).take(distances, 0, mode="clip")
        # This also shows which words of a draft the record no longer has.
        read = selective_read(memory, canvas.reshape(len(revising), -1))
        return x + (read + revising[:, None, None] * self.revising).reshape(x.shape)

    def _read(
        self,
        stack: str,
        memories: Memories,
        canvas: Canvas,
        x: Float[Array, "B*K T D"],
        seeds: Seeds,
        layers: int | None = None,
    ) -> list[Readout]:
        own = tuple(memory._replace(keys=memory.keys[stack]) for memory in memories)
        return self.stacks[stack].read(own, x, (canvas != PAD)[:, None], seeds, layers)
