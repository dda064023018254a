"""Three words and two places, so that all nine texts can be listed."""

import itertools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from d2tjax.config.schema import Loss
from d2tjax.data.batch import END, Batch, SourceBatch
from d2tjax.drawing import draw
from d2tjax.objectives.critics import ESS, JUDGES, Judge, log_probs_of
from d2tjax.objectives.goals import block_ends, by_rank
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.objectives.rewards import LIKENESS, Rewarded
from d2tjax.objectives.rollouts import Rollouts, Samples
from d2tjax.runtime.validation import COLLAPSE, ranked, signs_of_collapse
from tests.helpers import random_model

TEXTS = np.int32(list(itertools.product([4, 5, 6], repeat=2)))
REWARDS = np.float32([0.0, 1.0, 0.3, -0.5, 0.8, 0.1, 0.6, -1.0, 0.4])
KEY = jax.random.key(0)


def number_of(tokens):
    return (tokens[..., 0] - 4) * 3 + tokens[..., 1] - 4


@dataclass(frozen=True)
class Listed(Judge):
    def rewarding(self, weights, batch):
        return lambda samples: jnp.asarray(REWARDS)[number_of(samples.tokens)]


def tiny(kind="reward"):
    model, params = random_model(kind)
    bias = np.where(np.arange(7) > END, 0, -1e4).astype(np.float32)
    critic = jax.tree.map(lambda leaf: leaf * 2, params["critic"])
    return model, params | {
        "output": {"kernel": params["output"]["kernel"] / 2, "bias": bias},
        "critic": critic,
    }


def batch_of(texts):
    rows = np.arange(len(texts), dtype=np.int32)
    return Batch(SourceBatch.of_text(np.full((len(texts), 1), END, np.int32)), texts, rows)


def log_q(model, params):
    return log_probs_of(model, params, batch_of(TEXTS).source, TEXTS[:, None]).sum((1, 2))


def total_reward(model, params):
    return JUDGES["reward"](model).total(params, batch_of(TEXTS), TEXTS[:, None])[:, 0]


def assert_same_direction(found, exact, tolerance=0.04):
    found, exact = (ravel_pytree(tree)[0] for tree in (found, exact))
    assert np.linalg.norm(found - exact) < tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("every", [1, 2])
def test_the_policy_gradient_matches_the_exact_one(every):
    (model, params), batch = tiny(), batch_of(TEXTS[:1].repeat(60_000, 0))
    config = Loss(policy=1, entropy=0.5, rollouts=2, rollout_every=every)
    objective = Rewarded(Likelihood(model, config), Listed(model))

    def exact(params):
        own = log_q(model, params)
        return -(jnp.exp(own) * (REWARDS - 0.5 * own)).sum()

    found = jax.jit(jax.grad(lambda own: objective.of_generator(own, batch, KEY)[0] / 60_000))
    assert_same_direction(found(params), jax.jit(jax.grad(exact))(params))


def test_ten_times_the_length_takes_no_more_rollouts():
    model, params = tiny()
    params["output"]["bias"][END] = -1e9

    def rollouts(length):
        calls = []

        class Counting(Judge):
            def rewarding(self, weights, batch):
                return lambda own: jax.debug.callback(lambda: calls.append(1)) or own.log_prob

        objective = Rewarded(Likelihood(model, Loss(policy=1)), Counting(model))
        batch = batch_of(np.full((1, length), 4, np.int32))
        jax.block_until_ready(jax.jit(objective.of_generator)(params, batch, KEY))
        return len(calls) - 1

    assert rollouts(64) == rollouts(640) == 16


def test_the_trained_policy_reaches_the_optimum():
    (model, params), batch = tiny(), batch_of(TEXTS[:1].repeat(256, 0))
    config, adam = Loss(policy=1, entropy=0.5, rollouts=2, rollout_every=1), optax.adam(0.03)
    objective = Rewarded(Likelihood(model, config), Listed(model))

    def step(carry, key):
        gradient = jax.grad(lambda own: objective.of_generator(own, batch, key)[0])(carry[0])
        change, moments = adam.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], change), moments), None

    (params, _), _ = jax.lax.scan(step, (params, adam.init(params)), jax.random.split(KEY, 400))
    np.testing.assert_allclose(
        np.exp(log_q(model, params)), jax.nn.softmax(REWARDS / 0.5), atol=0.02
    )


def test_the_rewards_gradient_matches_that_of_the_exact_likelihood():
    (model, params), batch = tiny(), batch_of(TEXTS[[1, 1, 5]].repeat(20_000, 0))
    objective = Rewarded(Likelihood(model, Loss()), JUDGES["reward"](model))

    def exact(params):
        return -jax.nn.log_softmax(total_reward(model, params))[np.array([1, 1, 5])].mean()

    found = jax.jit(jax.grad(lambda own: objective.of_critic(own, batch, KEY)[0] / 60_000))
    assert_same_direction(found(params), jax.jit(jax.grad(exact))(params))


def test_weights_are_equal_when_the_generator_follows_the_reward_and_one_takes_all_otherwise():
    model, params = tiny()

    @jax.jit
    def effective(offsets):
        own = jax.nn.log_softmax(total_reward(model, params)) + offsets
        samples = Samples(TEXTS[:, None], own[:, None])
        return JUDGES["reward"](model).terms(params, batch_of(TEXTS), samples, None)[1][ESS]

    assert effective(np.zeros(9)) == pytest.approx(9, abs=1e-4)
    assert effective(-30 * np.eye(9)[0]) == pytest.approx(1, abs=1e-4)


def test_values_are_the_exact_ones_of_each_prefix_and_relaxed_samples_follow_the_model():
    (model, params), batch = tiny(), batch_of(TEXTS[:1].repeat(4000, 0))

    @jax.jit
    def rolled():
        stepper = model.stepper(params)
        seeds = jax.random.bits(KEY, (4000,))
        rollouts = Rollouts(stepper, stepper.encode(batch.source), seeds, 2)
        sample, reward = rollouts.sample(1), Listed(model).rewarding(params, batch)
        return sample, rollouts.values(sample, reward, 8, 1), rollouts.relaxed(jnp.float32(5), 7)

    (tokens, log_prob), values, relaxed = jax.device_get(rolled())
    numbers, exact = number_of(tokens[:, 0]), np.asarray(log_q(model, params))
    np.testing.assert_allclose(log_prob[:, 0], exact[numbers], atol=1e-5)
    np.testing.assert_array_equal(values[:, 2], REWARDS[numbers])
    q = np.exp(exact).reshape(3, 3)
    assert values[:, 0].mean() == pytest.approx(q.ravel() @ REWARDS, abs=0.02)
    for first, expected in enumerate((q * REWARDS.reshape(3, 3)).sum(1) / q.sum(1)):
        assert values[numbers // 3 == first, 1].mean() == pytest.approx(expected, abs=0.03)
    for drawn in (numbers, number_of(relaxed.argmax(-1))):
        np.testing.assert_allclose(np.bincount(drawn, minlength=9) / 4000, q.ravel(), atol=0.025)


@pytest.mark.parametrize("kind", ["discriminator", "ranker"])
def test_a_critic_learns_to_reward_the_real_text(kind):
    (model, params), batch = tiny(kind), batch_of(TEXTS[7:8].repeat(64, 0))
    params, adam = params | {"critic": random_model(kind)[1]["critic"]}, optax.adam(0.03)
    objective = Rewarded(Likelihood(model, Loss()), JUDGES[kind](model))

    def step(carry, key):
        gradient = jax.grad(lambda own: objective.of_critic(own, batch, key)[0])(carry[0])
        change, moments = adam.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], change), moments), None

    (after, _), _ = jax.lax.scan(step, (params, adam.init(params)), jax.random.split(KEY, 100))
    np.testing.assert_array_equal(after["output"]["kernel"], params["output"]["kernel"])
    everything = Samples(jnp.asarray(TEXTS)[None].repeat(64, 0), None)
    assert jax.jit(lambda: objective.judge.rewarding(after, batch)(everything))()[0].argmax() == 7


def test_ranks_are_sorted_and_blocks_end_where_the_text_does():
    values = np.float32([[3], [1], [2], [9]])
    found = by_rank(values, values, np.array([[True], [True], [True], [False]]))[:3, 0]
    np.testing.assert_allclose(found, jax.nn.sigmoid(16 * np.float32([1, -1, 0]) / 3), rtol=1e-5)
    assert block_ends(np.arange(6)[None] < 5, 2)[0].tolist() == [0, 1, 0, 1, 1, 0]


def test_a_draw_equals_a_search_of_the_cumulative_sums():
    random = np.random.RandomState(0)
    weights = np.float32(random.randint(0, 3, (500, 150)) * (np.arange(150) // 64 != 1))
    points = np.float32(np.r_[0, 1 - 2**-24, random.rand(498)])
    sums = weights.cumsum(1)
    expected = (sums <= np.float64(points[:, None]) * sums[:, -1:]).sum(1)
    np.testing.assert_array_equal(jax.jit(draw)(weights, points), expected)


def test_a_collapsed_checkpoint_is_never_the_best():
    (model, params), batch = tiny("discriminator"), batch_of(TEXTS)
    params["output"]["bias"][4] = 50
    sums = jax.jit(Rewarded(Likelihood(model, Loss()), JUDGES["discriminator"](model)).__call__)(
        params, batch
    )[1]
    assert sums[LIKENESS] == sums["tokens"]
    history = [
        {"step": 0, "loss": 3},
        {"step": 1, "loss": 2},
        {"step": 2, "loss": 1, COLLAPSE: "alike"},
    ]
    assert [ranked(history, select)[0]["step"] for select in ("loss", "last")] == [1, 1]


@pytest.mark.parametrize(
    ("signs", "count"),
    [
        ({ESS: 20, LIKENESS: 0.5}, 0),
        ({ESS: 1.1}, 1),
        ({LIKENESS: 0.9, "real_likeness": 0.3}, 1),
        ({LIKENESS: 0.9, "real_likeness": 0.9}, 0),
        ({"loss": 5.0}, 1),
    ],
)
def test_each_sign_of_collapse_is_named(signs, count):
    assert len(list(signs_of_collapse({"loss": 3.2} | signs, {"loss": 3.0}))) == count
