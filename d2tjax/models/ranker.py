"""How well a template suits an article: BiSET's fast reranker (Wang, Quan and Wang 2019)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.data.batch import SourceBatch
from d2tjax.layers.linear import product
from d2tjax.layers.noise import Seeds
from d2tjax.models.classifier import Classifier
from d2tjax.seams import Memory

_MATCHES = 10


def best_matches(article: Memory, template: Memory) -> Float[Array, "B matches"]:
    """The likeness of the article's tokens to their nearest in the template, highest first."""
    own, other = ((each.states**2).sum(-1) for each in (article, template))
    distances = own[..., None] + other[:, None] - 2 * product(article.states, template.states, True)
    # By the mean square: by the sum, all but equal vectors would start out with no gradient.
    likeness = jnp.exp(-distances / article.states.shape[-1])
    nearest = (likeness * template.mask[:, None]).max(-1) * article.mask
    return jax.lax.top_k(jnp.pad(nearest, ((0, 0), (0, _MATCHES))), _MATCHES)[0]


class Ranker(Classifier):
    def __call__(
        self, source: SourceBatch, target: Int[Array, "B T"] | None = None, seeds: Seeds = None
    ) -> Float[Array, "B 1"]:
        article, template = (
            self._read_text(self.encoder, ids, seeds) for ids in (source.ids, source.second)
        )
        return self.label(jax.nn.relu(self.hidden(best_matches(article, template))))
