"""Terms that lower the chance of repeats and of unwanted words (Welleck et al. 2019)."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from d2tjax.data.batch import END, PAD
from d2tjax.layers.output import Prediction

REPEATED = 4
"""The length of the n-grams that a decoded text should not repeat."""
_LEAST_LEFT = 1e-5


def unlikelihood(probs: Float[Array, "..."]) -> Float[Array, "..."]:
    return -jnp.log(jnp.maximum(1 - probs, _LEAST_LEFT))


def earlier_words_term(prediction: Prediction, target: Int[Array, "B T"]) -> Float[Array, "B T"]:
    """Each distinct word that the text has had counts once, unless it is the right one again."""
    same, before = target[:, :, None] == target[:, None], jnp.tri(target.shape[1], k=-1, dtype=bool)
    is_new = ~(same & before).any(-1) & (target > END)
    return unlikelihood(prediction.probs_of(target)).sum(-1, where=before & ~same & is_new[:, None])


def unwanted_term(
    prediction: Prediction, target: Int[Array, "B T"], phrases: Sequence[Sequence[int]]
) -> tuple[Float[Array, "B T"], Bool[Array, "B T"]]:
    """Of each token that would complete a phrase, and where the text itself has such a one."""
    reach, length = max(map(len, phrases)), target.shape[1]
    table = np.array([[PAD] * (reach - len(phrase)) + list(phrase) for phrase in phrases])
    padded, opened = jnp.pad(target, ((0, 0), (reach - 1, 0))), jnp.ones((1, 1, 1), bool)
    for at, column in enumerate(table.T[:-1]):
        opened &= (padded[:, at : at + length, None] == column) | (column == PAD)
    last = jnp.broadcast_to(table[:, -1], (len(target), len(table)))
    values = (unlikelihood(prediction.probs_of(last)) * opened).sum(-1)
    return values, (opened & (target[..., None] == last[:, None])).any(-1)


def repeated(text: Int[Array, "B T"], n: int = REPEATED) -> Bool[Array, "B T"]:
    """The tokens of each n-gram that its text has had before."""
    length = text.shape[1]
    padded = jnp.pad(text, ((0, 0), (0, n - 1)))
    again = jnp.tri(length, k=-1, dtype=bool)[None]
    for words in (padded[:, at : at + length] for at in range(n)):
        again &= (words[:, :, None] == words[:, None]) & (words > END)[..., None]
    starts = jnp.pad(again.any(-1), ((0, 0), (n - 1, 0)))
    return jnp.stack([starts[:, at : at + length] for at in range(n)]).any(0)
