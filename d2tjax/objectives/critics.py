"""What each kind of critic gives a sample as its reward, and how it learns to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.data.batch import PAD, Batch, SourceBatch
from d2tjax.layers.noise import Seeds
from d2tjax.layers.pooling import unit
from d2tjax.layers.weights import PRIOR
from d2tjax.models.critics import Text
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.objectives.rollouts import Return, Samples
from d2tjax.objectives.terms import Term
from d2tjax.seams import IMPOSSIBLE, Params

Measures = dict[str, Float[Array, "#B"]]
ESS = "effective_samples"


def rows_in(batch: Batch) -> Bool[Array, "B 1"]:
    return batch.target[:, :1] != PAD


@dataclass(frozen=True)
class Judge:
    model: Seq2Seq
    axis: str | None = None
    """That of the devices which share a batch."""

    def rewarding(self, weights: Params, batch: Batch) -> Return:
        """The result must not wait for other devices, which leave a rollout at other times."""
        raise NotImplementedError

    def terms(
        self, weights: Params, batch: Batch, samples: Samples, seeds: Seeds
    ) -> tuple[dict[str, Term], Measures]:
        """Its own loss, on the batch's texts and on samples for the same rows."""
        raise NotImplementedError

    def everyone(self, rows: Array) -> Array:
        """Of the whole batch."""
        return rows if self.axis is None else jax.lax.all_gather(rows, self.axis, tiled=True)

    def read(self, weights: Params, batch: Batch, texts: Text, seeds: Seeds = None) -> Any:
        """What the critic makes of B x K texts."""
        rows, count, *rest = texts.shape
        own = batch.source.ids.repeat(count, 0), texts.reshape(-1, *rest)
        seeds = None if seeds is None else seeds.repeat(count)
        found = self.model.apply({"params": weights}, *own, seeds, method="criticise")
        return jax.tree.map(lambda leaf: leaf.reshape(rows, count, *leaf.shape[1:]), found)


class Discrimination(Judge):
    """SeqGAN (Yu et al. 2017): the chance of being real."""

    def rewarding(self, weights: Params, batch: Batch) -> Return:
        return lambda samples: jax.nn.sigmoid(self.read(weights, batch, samples.tokens)[0])

    def terms(
        self, weights: Params, batch: Batch, samples: Samples, seeds: Seeds
    ) -> tuple[dict[str, Term], Measures]:
        both = jnp.concatenate([batch.target[:, None], samples.tokens], 1)
        margins = self.read(weights, batch, both, seeds)[0] * jnp.array([1, -1])
        terms = {"critic": Term(1.0, jax.nn.softplus(-margins), rows_in(batch))}
        return terms, {"critic_accuracy": (margins > 0).mean(1)}


class Ranking(Judge):
    """RankGAN (Lin et al. 2017): the chance of ranking above the texts of the other kind.

    A text's score is its mean cosine with the real texts of the batch's other rows.
    """

    def _scorer(self, weights: Params, batch: Batch) -> Callable[[Text], Float[Array, "B K"]]:
        real = unit(self.read(weights, batch, batch.target[:, None])[1]) * rows_in(batch)[..., None]
        count = jnp.maximum(self.everyone(rows_in(batch)).sum() - 1, 1)
        others = (self.everyone(real).sum(0) - real) * self.model.config.critic.sharpness / count
        return lambda texts: (unit(self.read(weights, batch, texts)[1]) * others).sum(-1)

    def _pooled(self, batch: Batch, scores: Float[Array, "B 1"]) -> Float[Array, ""]:
        return jax.nn.logsumexp(self.everyone(jnp.where(rows_in(batch), scores, IMPOSSIBLE)))

    def rewarding(self, weights: Params, batch: Batch) -> Return:
        """Times the number of rivals, so that its size does not depend on the batch's."""
        score, rivals = self._scorer(weights, batch), self.everyone(rows_in(batch)).sum()
        real = self._pooled(batch, score(batch.target[:, None]))
        return lambda samples: jax.nn.sigmoid(score(samples.tokens) - real) * rivals

    def terms(
        self, weights: Params, batch: Batch, samples: Samples, seeds: Seeds
    ) -> tuple[dict[str, Term], Measures]:
        real, fake = map(self._scorer(weights, batch), (batch.target[:, None], samples.tokens))
        loss = jax.nn.log_sigmoid(fake - self._pooled(batch, real))
        loss -= jax.nn.log_sigmoid(real - self._pooled(batch, fake))
        return {"critic": Term(1.0, loss, rows_in(batch))}, {"critic_accuracy": (real > fake)[:, 0]}


class RewardLearning(Judge):
    """Maximum-entropy IRL (Shi et al. 2018): real texts are taken to follow exp(R) / Z.

    With a prior, R holds a text's log-probability under the generator as the stage found it.
    """

    def total(
        self, weights: Params, batch: Batch, texts: Int[Array, "B K T"], seeds: Seeds = None
    ) -> Array:
        total = self.read(weights, batch, texts, seeds).sum(-1)
        if not self.model.config.has_prior:
            return total
        prior = jax.lax.stop_gradient(weights[PRIOR])
        return total + log_probs_of(self.model, prior, batch.source, texts).sum(-1)

    def rewarding(self, weights: Params, batch: Batch) -> Return:
        return lambda samples: self.total(weights, batch, samples.tokens)

    def terms(
        self, weights: Params, batch: Batch, samples: Samples, seeds: Seeds
    ) -> tuple[dict[str, Term], Measures]:
        """The gradient of log Z is the mean of that of R over samples, weighted by exp(R) / q."""
        is_row = rows_in(batch)
        log_weights = self.total(weights, batch, samples.tokens) - samples.log_prob
        log_weights = jnp.where(is_row, jax.lax.stop_gradient(log_weights), IMPOSSIBLE)
        # With no source there is one Z, and every row's samples estimate it.
        is_one = self.model.config.encoder.kind == "none"
        pool = self.everyone(log_weights).reshape(1, -1) if is_one else log_weights
        shares = jnp.exp(log_weights - jax.nn.logsumexp(pool, 1, keepdims=True))
        shares *= self.everyone(is_row).sum() if is_one else 1
        real, drawn = (
            self.read(weights, batch, texts, seeds).sum(-1)
            for texts in (batch.target[:, None], samples.tokens)
        )
        loss = (shares * drawn).sum(1, keepdims=True) - real
        return {"critic": Term(1.0, loss, is_row)}, {ESS: 1 / (jax.nn.softmax(pool) ** 2).sum(1)}


JUDGES = {"discriminator": Discrimination, "ranker": Ranking, "reward": RewardLearning}


def log_probs_of(
    model: Seq2Seq, weights: Params, source: SourceBatch, texts: Int[Array, "B K T"]
) -> Float[Array, "B K T"]:
    """One text of each row at a time, since their logits are B x T x V numbers."""

    def of_one(text: Int[Array, "B T"]) -> Float[Array, "B T"]:
        forced: Any = model.apply({"params": weights}, source, text, method="force")
        return jnp.where(text == PAD, 0, forced.prediction.target_log_probs(text)[0])

    return jnp.swapaxes(jax.lax.map(of_one, texts.swapaxes(0, 1)), 0, 1)
