"""The teacher-forced objective: a weighted sum of named terms."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from d2tjax.config.schema import Loss
from d2tjax.data.batch import PAD, Batch
from d2tjax.layers.linear import with_precision
from d2tjax.layers.noise import row_seeds
from d2tjax.models.seq2seq import Forced, Seq2Seq
from d2tjax.objectives.records import (
    copy_labels,
    reconstruction_term,
    selection_term,
    variation_term,
)
from d2tjax.objectives.terms import Sums, Term, weighted_sum
from d2tjax.objectives.words import hide_words, word_terms
from d2tjax.seams import Params


def coverage_term(attention: Float[Array, "B T S"]) -> Float[Array, "B T"]:
    """The attention that falls where earlier steps already attended."""
    earlier = jnp.pad(jnp.cumsum(attention[:, :-1], axis=1), ((0, 0), (1, 0), (0, 0)))
    return jnp.minimum(attention, earlier).sum(-1)


@dataclass(frozen=True)
class Likelihood:
    model: Seq2Seq
    config: Loss
    dtype: DTypeLike = jnp.float32
    """Of the products."""
    sentence_ends: tuple[int, ...] = ()
    """The words that end a sentence, for the labels of conditional copying."""

    def __call__(
        self, params: Params, batch: Batch, key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, ""], Sums]:
        seeds = None if key is None else row_seeds(key, jnp.asarray(batch.row))
        config, model = self.config, self.model
        source, target = hide_words(
            jax.tree.map(jnp.asarray, batch.source),
            *(jnp.asarray(batch.target), model, config.hide_rate, seeds),
        )
        weights = {"params": with_precision(params, self.dtype)}
        forced = model.apply(weights, source, target, seeds, method=model.force)
        assert isinstance(forced, Forced)

        is_real, copies = target != PAD, None
        if model.config.copying and model.config.copy_head == "conditional":
            copies = copy_labels(source, target, model.rows, self.sentence_ends)
        terms = word_terms(forced.prediction, target, is_real, config.label_smoothing, copies)
        terms["coverage"] = Term(config.coverage, coverage_term(forced.readout.attention), is_real)
        if (memory := forced.memories[0]).selection is not None:
            chosen = selection_term(memory, config.records_mentioned)
            terms["selection"] = Term(config.selection, chosen, is_real[:, :1])
        if (guesses := forced.guesses) is not None:
            fit = reconstruction_term(guesses, source, model.rows)
            terms["reconstruction"] = Term(config.reconstruction, fit, guesses.counted)
            terms["variation"] = Term(
                config.total_variation, variation_term(guesses), guesses.counted
            )
        return weighted_sum(terms, is_real)
