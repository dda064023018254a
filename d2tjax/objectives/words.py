"""The loss on a predicted word, for every model that has a word head."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from d2tjax.data.batch import END, UNKNOWN, SourceBatch
from d2tjax.layers.noise import Seeds, chance
from d2tjax.layers.output import Prediction
from d2tjax.models.base import Model
from d2tjax.objectives.terms import Term


def hide_words(
    source: SourceBatch,
    target: Int[Array, "B T"],
    model: Model,
    rate: float,
    seeds: Seeds,
) -> tuple[SourceBatch, Int[Array, "B T"]]:
    """Treat some words that the text shares with the record as outside the vocabulary.

    The model can then only copy them, which is what it must do with a name that it never saw.
    """
    if not (model.config.copying and rate) or seeds is None:
        return source, target
    ids, size = jnp.asarray(source.ids), model.vocabulary
    matches = target[:, :, None] == ids[:, None, :]
    hidden = chance(rate, seeds, "hide", ids) & matches.any(1) & (ids > END)
    first_position = (ids[:, :, None] == ids[:, None, :]).argmax(-1)
    hidden_in_target = (matches & hidden[:, None]).any(-1)
    return (
        source._replace(ids=jnp.where(hidden, size + first_position, ids)),
        jnp.where(hidden_in_target, size + matches.argmax(-1), target),
    )


def word_terms(
    prediction: Prediction,
    target: Int[Array, "B T"],
    counted: Bool[Array, "B T"],
    smoothing: float,
    copies: Bool[Array, "B T S"] | None = None,
) -> dict[str, Term]:
    """A word that can be neither generated nor copied is learned as unknown."""
    can_say = target < prediction.logits.shape[-1]
    if prediction.copy_logit is not None:
        can_say |= (target[..., None] == prediction.copy_ids[:, None]).any(-1)
    log_prob, mean_log_prob = prediction.target_log_probs(
        jnp.where(can_say, target, UNKNOWN), copies
    )
    return {
        "nll": Term(1 - smoothing, -log_prob, counted),
        "smoothing": Term(smoothing, -mean_log_prob, counted),
    }
