import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.canvas import HOLE
from d2tjax.config.schema import Decode
from d2tjax.data.batch import BEGIN, END, FREE, JOINED, LOCKED, PAD, SourceBatch
from d2tjax.decoding.refinement import EditKnobs, EditPlan, Starts, refine
from d2tjax.objectives.expert import align, missing
from d2tjax.runtime.editing import search
from d2tjax.seams import Editor, Verdict
from tests.helpers import EDITORS, VOCABULARY, canvases, random_batch, random_model

WIDTH = 14
PLAN = EditPlan(history=16)
texts = st.lists(st.integers(END + 1, VOCABULARY - 1), max_size=WIDTH - 2)


def starts_of(drafts, locks=None):
    canvas = canvases(drafts, WIDTH)
    allowed = np.tile(np.arange(VOCABULARY) > END, (len(canvas), 1))
    locks = np.zeros_like(canvas) if locks is None else locks
    return Starts(canvas, locks, np.array([bool(draft) for draft in drafts]), allowed)


def results(refined):
    """Each row's final words and its rounds."""
    tokens, _, rounds, _ = jax.device_get(refined)
    finals = [each[last].tolist() for each, last in zip(tokens, rounds, strict=True)]
    return [(row[1 : row.index(END)], int(n)) for row, n in zip(finals, rounds, strict=True)]


def knobs(**settings):
    return EditKnobs.of(Decode(search="edit", **settings))


@jax.jit
def with_the_expert(target, starts):
    def inspect(target, canvas, revising):
        keep, present = align(canvas, target)
        return Verdict(0.5 - keep, jax.nn.one_hot(missing(target, present)[1], WIDTH))

    def choose(target, words, allowed):
        return words, jnp.zeros(words.shape)

    editor = Editor(lambda source: source.ids, inspect, lambda target, *_: target, choose)
    return refine(editor, SourceBatch.of_text(target), starts, PLAN, knobs(min_length=0))


@given(texts, texts)
def test_with_the_expert_as_the_policy_any_canvas_reaches_the_target_in_one_round(draft, goal):
    found = results(with_the_expert(canvases([goal], WIDTH), starts_of([draft])))
    assert found == [(goal, int(draft != goal))]


@pytest.mark.parametrize("period", [2, 3])
def test_a_cycle_stops_the_row(period):
    """The policy appends a word until there are `period`, and then deletes them all."""

    def inspect(_, canvas, revising):
        is_full = (canvas != PAD).sum(-1, keepdims=True) == period + 2
        counts = jax.nn.one_hot((canvas == BEGIN).astype(int), 2)
        return Verdict(jnp.where(is_full, 1.0, -jnp.ones(canvas.shape)), counts)

    def choose(_, holes, allowed):
        return jnp.full_like(holes, 4), jnp.zeros(holes.shape)

    editor = Editor(lambda source: (), inspect, lambda _, canvas, __: canvas, choose)
    assert results(refine(editor, None, starts_of([[]]), PLAN, knobs())) == [([4] * period, period)]


@functools.cache
def compiled(name, plan):
    return jax.jit(functools.partial(search, random_model(name)[0], plan))


def decode(name, source, starts, plan=PLAN, **settings):
    shared = random_model(name)[1], knobs(**settings)
    return compiled(name, plan)(shared, (source, starts))


def plain_refinement(name, source, draft, rounds):
    """One row, one head at a time, on lists."""
    model, params = random_model(name)
    editor = model.editor(params)
    inspect, fill = jax.jit(editor.inspect), jax.jit(editor.fill)
    predict = jax.jit(functools.partial(model.apply, {"params": params}, method="prediction"))
    memories, revising, seen = editor.encode(source), np.array([bool(draft)]), [draft]
    while len(seen) <= rounds:
        delete = inspect(memories, canvases(seen[-1:], WIDTH), revising).delete[0, 1:].tolist()
        kept = [word for word, logit in zip(seen[-1], delete, strict=False) if logit <= 0]
        counts = inspect(memories, canvases([kept], WIDTH), revising).counts[0].argmax(-1).tolist()
        holed, room = [], WIDTH - 2 - len(kept)
        for word, count in zip([BEGIN, *kept], counts, strict=False):
            holed += [word] + [HOLE] * min(count, room)
            room -= min(count, room)
        readout = fill(memories, canvases([holed[1:]], WIDTH), revising)
        log_probs = predict(memories, readout).log_probs()
        best = (np.asarray(log_probs)[0, :, END + 1 :].argmax(-1) + END + 1).tolist()
        text = [best[at] if word == HOLE else word for at, word in enumerate(holed)][1:]
        if text in seen:
            break
        seen.append(text)
    return seen[-1], len(seen) - 1


DRAFTS = [[], [4], [5, 6, 4], [], [6] * 12, [4, 5, 9, 4, 6, 6, 5], [], [5, 5]]


@pytest.mark.parametrize("name", EDITORS)
def test_the_loop_equals_a_plain_one_however_the_rows_share_passes(name):
    """github.com/facebookresearch/fairseq/issues/1523"""
    source = random_batch().source
    expected = [
        plain_refinement(name, jax.tree.map(lambda x, at=row: x[at : at + 1], source), draft, 5)
        for row, draft in enumerate(DRAFTS[:4])
    ]
    together, in_groups = (
        results(decode(name, source, starts_of(DRAFTS), plan, rounds=5, min_length=0))
        for plan in (PLAN, EditPlan(history=16, windows=(6,), holes=2, places=3))
    )
    assert together == in_groups
    assert together[:4] == expected
    assert any(rounds > 1 for _, rounds in together)


def test_zero_rounds_change_nothing():
    found = results(decode("levenshtein", random_batch().source, starts_of(DRAFTS), rounds=0))
    assert found == [(draft, 0) for draft in DRAFTS]


@pytest.mark.parametrize("bonus", [-9, 0, 9])
@pytest.mark.parametrize("seed", range(4))
def test_locked_words_survive_whole_and_the_length_stays_within_its_limits(seed, bonus):
    """github.com/facebookresearch/fairseq/issues/1536"""
    locks = np.zeros((8, WIDTH), np.int32)
    locks[:, 1:6] = FREE, JOINED, JOINED, LOCKED, LOCKED
    starts, source = starts_of([[4, 20, 21, 22, 23]] * 8, locks), random_batch(seed=seed).source
    for words, _ in results(
        decode("levenshtein", source, starts, insert_bonus=bonus, min_length=6)
    ):
        at = words.index(20)
        assert words[at : at + 3] == [20, 21, 22]
        assert 23 in words[at + 3 :]
        assert 6 <= len(words) <= WIDTH - 2
        assert min(words) > END


def test_trying_other_sizes_finds_the_one_whose_words_are_surest():
    """The count head always asks for 10 words, and the word head is sure only of 11 or of 8."""

    def inspect(_, canvas, revising):
        counts = jnp.where(canvas[:, 1:2] == END, 10, jnp.zeros_like(canvas))
        return Verdict(-jnp.ones(canvas.shape), jax.nn.one_hot(counts, 12))

    def fill(sure_of, canvas, revising):
        return jnp.where((canvas == HOLE).sum(-1, keepdims=True) == sure_of, -0.1, 0 * canvas - 3.0)

    editor = Editor(lambda x: x, inspect, fill, lambda _, x, __: (jnp.full(x.shape, 4), x))
    for sizes, expected in ((1, [10, 10]), (3, [11, 10]), (5, [11, 8])):
        found = refine(
            editor, jnp.array([[11], [8]]), starts_of([[], []]), PLAN, knobs(gap_sizes=sizes)
        )
        assert [len(words) for words, _ in results(found)] == expected
    limits = knobs(gap_sizes=5, min_length=9, rounds=1)
    found = refine(editor, jnp.array([[11], [8]]), starts_of([[], []]), PLAN, limits)
    assert [len(words) for words, _ in results(found)] == [11, 10]


def test_a_higher_bonus_never_inserts_less():
    source, starts = random_batch().source, starts_of([[]] * 8)
    sizes = [
        [len(words) for words, _ in results(found)]
        for bonus in (-20, -1, 0, 1, 20)
        for found in [
            decode("levenshtein", source, starts, rounds=1, min_length=0, insert_bonus=bonus)
        ]
    ]
    assert (np.diff(sizes, axis=0) >= 0).all()
    assert max(sizes[0]) == 0 < min(sizes[-1])
