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

    def renumbered(words: Int[Array, "B N"]) -> Int[Array, "B N"]:
        places = (words[:, :, None] == ids[:, None]) & hidden[:, None]
        return jnp.where(places.any(-1), size + places.argmax(-1), words)

    second = None if source.second is None else renumbered(source.second)
    return source._replace(ids=renumbered(ids), second=second), renumbered(target)


def can_copy(prediction: Prediction, target: Int[Array, "B T"]) -> Bool[Array, "B T"]:
    return (target[..., None] == prediction.copy_ids[:, None]).any(-1)


def unknown_copies(prediction: Prediction, target: Int[Array, "B T"]) -> Bool[Array, "B T S"]:
    """A word is copied only if the vocabulary lacks it, and then from its first place."""
    is_unknown = target >= prediction.logits.shape[-1]
    places = (target[..., None] == prediction.copy_ids[:, None]) & is_unknown[..., None]
    return places & (places.cumsum(-1) == 1)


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
        can_say |= can_copy(prediction, target)
    log_prob, mean_log_prob = prediction.target_log_probs(
        jnp.where(can_say, target, UNKNOWN), copies
    )
    return {
        "nll": Term(1 - smoothing, -log_prob, counted),
        "smoothing": Term(smoothing, -mean_log_prob, counted),
    }
