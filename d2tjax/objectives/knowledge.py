"""What makes a model use its knowledge, where the text has the same words to copy."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

from d2tjax.data.batch import BEGIN, END, PAD
from d2tjax.layers.noise import chance
from d2tjax.layers.output import Prediction
from d2tjax.objectives.terms import Term


def _is_unsaid(knowledge: Int[Array, "B M"], target: Int[Array, "B T"]) -> Bool[Array, "B M"]:
    """The tokens of each term that the text lacks a token of."""
    terms = jnp.cumsum(knowledge == BEGIN, 1)
    lacking = (knowledge > END) & (knowledge[..., None] != target[:, None]).all(-1)
    return ((terms[..., None] == terms[:, None]) & lacking[:, None]).any(-1)


def hide_unsaid_terms(
    knowledge: Int[Array, "B M"], target: Int[Array, "B T"], rate: float, seeds: UInt32[Array, " B"]
) -> Int[Array, "B M"]:
    drawn = chance(rate, seeds, "unsaid", jnp.cumsum(knowledge == BEGIN, 1))
    return jnp.where(_is_unsaid(knowledge, target) & drawn, PAD, knowledge)


def knowledge_term(
    weight: float, prediction: Prediction, knowledge: Int[Array, "B M"], target: Int[Array, "B T"]
) -> Term:
    """The likelihood of the terms that the text has, by the second pointer alone."""
    is_said = (knowledge > END) & ~_is_unsaid(knowledge, target)
    places = (target[..., None] == knowledge[:, None]) & is_said[:, None]
    start = prediction.copy_ids.shape[1] - knowledge.shape[1]
    log_probs, _ = prediction.target_log_probs(
        target, jnp.pad(places, ((0, 0), (0, 0), (start, 0)))
    )
    return Term(weight, -log_probs, places.any(-1))
