"""Learning from the model's own samples: the generator's turn, the critic's, and validation."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from d2tjax.data.batch import PAD, Batch
from d2tjax.layers.linear import with_precision
from d2tjax.layers.noise import row_seeds
from d2tjax.objectives.critics import Judge, Measures, rows_in
from d2tjax.objectives.goals import approach, block_ends, by_rank
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.objectives.rollouts import Rollouts, Samples
from d2tjax.objectives.terms import Sums, Term, weighted_sum
from d2tjax.seams import Params

LIKENESS, REAL_LIKENESS = "likeness", "real_likeness"
_FIRST_TEMPERATURE = 5.0
# A longer text gets no more prefixes, or a step's work would grow with the square of its length.
_USUAL_LENGTH = 64
_Result = tuple[Float[Array, ""], Sums]


@dataclass(frozen=True)
class Rewarded:
    """Called, it is the objective of validation: the likelihood, with signs of collapse."""

    likelihood: Likelihood
    judge: Judge

    def __call__(self, params: Params, batch: Batch, key: PRNGKeyArray | None = None) -> _Result:
        loss, sums = self.likelihood(params, batch, None)
        weights, batch = self._prepared(params, batch)
        # By the example, so that each batch has other samples.
        own = batch._replace(
            row=batch.row if batch.example is None else batch.example + (batch.row << 20)
        )
        samples, measures = self._for_critic(self._rollouts(weights, own, jax.random.key(0))), {}
        if self.likelihood.model.config.has_critic:
            measures = self.judge.terms(weights, batch, samples, None)[1]
        measures[LIKENESS] = self._likeness(samples.tokens[:, 0], batch)
        measures[REAL_LIKENESS] = self._likeness(batch.target, batch)
        return loss, sums | _by_token(measures, batch)

    def of_critic(self, params: Params, batch: Batch, key: PRNGKeyArray | None) -> _Result:
        weights, batch = self._prepared(params, batch)
        rollouts = self._rollouts(jax.lax.stop_gradient(weights), batch, key)
        terms, measures = self.judge.terms(
            weights, batch, self._for_critic(rollouts), rollouts.seeds
        )
        loss, sums = weighted_sum(terms, batch.target != PAD)
        return loss, sums | _by_token(measures, batch)

    def of_generator(self, params: Params, batch: Batch, key: PRNGKeyArray | None) -> _Result:
        config = self.likelihood.config
        if not config.policy:
            return self.likelihood(params, batch, key)
        weights, batch = self._prepared(params, batch)
        terms, measures = (self._relaxed if config.relaxed else self._policy)(weights, batch, key)
        loss, sums = weighted_sum(terms, batch.target != PAD)
        if config.likelihood:
            likely, others = self.likelihood(params, batch, key)
            loss += config.likelihood * likely
            sums = others | sums | {"loss": loss}
        return loss, sums | _by_token(measures, batch)

    def _policy(
        self, weights: Params, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[dict[str, Term], Measures]:
        """A word's advantage is the value after its block, less the value before it."""
        config, model = self.likelihood.config, self.likelihood.model
        frozen = jax.lax.stop_gradient(weights)
        rollouts, reward = self._rollouts(frozen, batch, key), self.judge.rewarding(frozen, batch)
        sample = rollouts.sample(1)
        block = getattr(model.config.decoder, "block", config.rollout_every)
        every = block * -(-rollouts.length // _USUAL_LENGTH)
        values = rollouts.values(
            sample, lambda own: reward(own) - config.entropy * own.log_prob, config.rollouts, every
        )
        text, blocks = sample.tokens[:, 0], jnp.arange(rollouts.length) // every
        forced: Any = model.apply({"params": weights}, batch.source, text, method="force")
        log_probs, is_real = forced.prediction.target_log_probs(text)[0], text != PAD
        advantages, terms = jnp.diff(values)[:, blocks], {}
        if forced.readout.goals:
            everyone = map(self.judge.everyone, (values[:, 1:], rows_in(batch)))
            cosines, merit = (
                approach(forced.readout.goals, block),
                by_rank(values[:, 1:], *everyone),
            )
            ends = block_ends(is_real, block)
            terms["manager"] = Term(config.policy, -merit[:, blocks] * cosines, ends)
            advantages = jax.lax.stop_gradient(cosines)
        terms["policy"] = Term(config.policy, -advantages * log_probs, is_real)
        entropy = -sample.log_prob[:, 0]
        return terms, {"reward": values[:, -1] - config.entropy * entropy, "entropy": entropy}

    def _relaxed(
        self, weights: Params, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[dict[str, Term], Measures]:
        temperature = _FIRST_TEMPERATURE ** (1 - (0 if batch.progress is None else batch.progress))
        size = self.likelihood.model.vocabulary
        text = self._rollouts(weights, batch, key).relaxed(jnp.asarray(temperature), size)
        logit, _ = self.judge.read(jax.lax.stop_gradient(weights), batch, text[:, None])
        fooling = Term(self.likelihood.config.policy, jax.nn.softplus(-logit), rows_in(batch))
        return {"policy": fooling}, {"reward": jax.nn.sigmoid(logit[:, 0])}

    def _prepared(self, params: Params, batch: Batch) -> tuple[Params, Batch]:
        return with_precision(params, self.likelihood.dtype), jax.tree.map(jnp.asarray, batch)

    def _rollouts(self, weights: Params, batch: Batch, key: PRNGKeyArray | None) -> Rollouts:
        stepper = self.likelihood.model.stepper(weights)
        seeds = row_seeds(jax.random.key(0) if key is None else key, batch.row)
        return Rollouts(stepper, stepper.encode(batch.source), seeds, batch.target.shape[1])

    def _for_critic(self, rollouts: Rollouts) -> Samples:
        """As many as there are real texts, unless each source has a Z of its own to estimate."""
        model = self.likelihood.model.config
        is_alone = model.encoder.kind == "none" or not model.has_critic
        return rollouts.sample(1 if is_alone else self.likelihood.config.rollouts)

    def _likeness(self, texts: Int[Array, "B T"], batch: Batch) -> Float[Array, " B"]:
        """The share of a text's places in which the most like one of the others agrees."""
        others, rows = map(self.judge.everyone, (texts, batch.row))
        same = ((texts[:, None] == others) & (others != PAD)).sum(-1)
        best = same.max(1, where=batch.row[:, None] != rows, initial=0)
        return best / jnp.maximum((texts != PAD).sum(-1), 1)


def _by_token(measures: Measures, batch: Batch) -> Sums:
    """Sums are divided by the tokens in the end, which leaves the rows' mean."""
    tokens = (batch.target != PAD).sum(-1)
    return {name: (tokens * jnp.float32(values)).sum() for name, values in measures.items()}
