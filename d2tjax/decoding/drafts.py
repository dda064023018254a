"""Draft and verify: greedy search that checks a tree of guessed words in each pass.

Node 0 is the last word said. A guess is kept only if the model, after the node before it, would
have said that very word, so the text is the greedy one whatever the guesses are.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from d2tjax.data.batch import BEGIN, END, PAD, Hints
from d2tjax.decoding.constraints import constrain
from d2tjax.decoding.progress import Progress
from d2tjax.decoding.settings import Knobs, Plan, Rows
from d2tjax.seams import IMPOSSIBLE, Aux
from d2tjax.top_k import argmax, top_k

# How much likelier a place in the hints is for each further word before it that the text ends with.
_MATCH_GAINS = (300.0, 20.0, 8.0, 4.0)
_PLACES = 32


def propose(
    tokens: Int[Array, " T"], length: Int[Array, ""], hints: Hints, nodes: int
) -> tuple[Int[Array, " nodes"], Bool[Array, "nodes nodes"]]:
    """For one row: the tree that is likeliest to hold, as its words and its lineage."""
    text = jnp.concatenate([jnp.full(len(_MATCH_GAINS), BEGIN), tokens])
    ending = jax.lax.dynamic_slice_in_dim(text, length, len(_MATCH_GAINS))[::-1]
    weights, matches = hints.weights, jnp.bool_(True)
    for back, gain in enumerate(_MATCH_GAINS):
        matches &= jnp.roll(hints.ids, back + 1) == ending[back]
        weights *= jnp.where(matches, gain, 1)
    (weights,), (starts,) = top_k(weights[None], _PLACES)

    depth = nodes - 1
    places = starts[:, None] + jnp.arange(depth)
    chains = hints.ids.take(places, fill_value=PAD)
    holds = jnp.cumprod(jnp.where(chains == PAD, 0, hints.holds.take(places, mode="clip")), -1)
    # Chains share their nodes for as long as they agree, and the first of them stands for all.
    agreed = jnp.where(chains[:, None] == chains, depth, jnp.arange(depth)).min(-1)
    shares = agreed[..., None] > jnp.arange(depth)
    chances = (shares * (weights[:, None] * holds)).sum(1)
    is_first = ~(shares & jnp.tri(_PLACES, k=-1, dtype=bool)[..., None]).any(1)
    # By depth, so that a node comes before its children even where their chances tie.
    _, (best,) = top_k(jnp.where(is_first, chances, -1).T.reshape(1, -1), depth)
    chain, level = best % _PLACES, best // _PLACES
    lineage = (level <= level[:, None]) & (agreed[chain][:, chain] > level)
    lineage = jnp.pad(lineage, ((1, 0), (1, 0))).at[:, 0].set(True)
    return jnp.concatenate([ending[:1], chains[chain, level]]), lineage


class DraftAndVerify(NamedTuple):
    plan: Plan
    knobs: Knobs

    def begin(self, rows: Rows, mask: Bool[Array, "B S"]) -> Progress:
        return self._with_tree(Progress.begin(mask, self.plan), rows)

    def advance(
        self,
        now: Progress,
        log_probs: Float[Array, "B K X"],
        aux: Aux,
        rows: Rows,
        mask: Bool[Array, "B S"],
    ) -> tuple[Progress, Int[Array, "B 1"]]:
        assert now.lineage is not None
        lineage, depths = now.lineage, now.lineage.sum(-1) - 1
        positions = now.position[:, None] + depths
        log_probs = constrain(log_probs, now, rows, self.plan, self.knobs, positions)
        words, gains = argmax(log_probs), log_probs.max(-1)

        is_parent = lineage & (depths[:, None] == depths[..., None] - 1)
        goes_on = (words != END) & (gains > IMPOSSIBLE)
        is_foretold = (words[:, None] == now.last[..., None]) & goes_on[:, None]
        agrees = (is_parent & is_foretold).any(-1) | (depths == 0)
        deepest = argmax(jnp.where((~lineage | agrees[:, None]).all(-1), depths, -1))[:, None]
        kept = jnp.take_along_axis(lineage, deepest[..., None], 1)[:, 0] & ~now.finished

        here = kept[..., None] & (positions[..., None] == jnp.arange(now.tokens.shape[-1]))
        after = now._replace(
            position=now.position + kept.sum(-1),
            tokens=now.tokens + jnp.where(here, words[..., None], 0).sum(1, keepdims=True),
            scores=now.scores + gains.sum(-1, where=kept, keepdims=True),
            finished=now.finished | (kept & ~goes_on).any(-1, keepdims=True),
        )
        return self._with_tree(after, rows), deepest

    def _with_tree(self, now: Progress, rows: Rows) -> Progress:
        assert rows.hints is not None
        last, lineage = jax.vmap(propose, (0, 0, 0, None))(
            now.tokens[:, 0], now.position, rows.hints, self.plan.drafted + 1
        )
        return now._replace(last=last, lineage=lineage)
