"""The expert against plain Python. github.com/facebookresearch/fairseq/issues/1590"""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.canvas import HOLE, edit
from d2tjax.data.batch import PAD
from d2tjax.objectives.expert import align, missing
from tests.helpers import canvases

WIDTH = 14
texts = st.lists(st.integers(4, 7), max_size=WIDTH - 2)


def plain_edits(canvas, target):
    """The insert-and-delete distance, and the steps of its traceback from left to right."""
    table = np.add.outer(np.arange(len(canvas) + 1), np.arange(len(target) + 1))
    for i, old in enumerate(canvas, 1):
        for j, new in enumerate(target, 1):
            swap = table[i - 1, j - 1] + 2 * (old != new)
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, swap)
    i, j, steps = len(canvas), len(target), ""
    while i or j:
        if j and table[i, j - 1] < table[i, j]:
            j, steps = j - 1, "i" + steps
        elif i and table[i - 1, j] < table[i, j]:
            i, steps = i - 1, "d" + steps
        else:
            i, j, steps = i - 1, j - 1, "k" + steps
    return table[-1, -1], steps


@jax.jit
def expert(canvas, target):
    keep, present = align(canvas, target)
    return keep, present, *missing(target, present)


@given(texts, texts)
def test_the_labels_are_those_of_the_plain_traceback(text, goal):
    canvas, target = canvases([text], WIDTH), canvases([goal], WIDTH)
    keep, present, pruned, counts = (np.asarray(each)[0] for each in expert(canvas, target))
    distance, steps = plain_edits(canvas[canvas != PAD], target[target != PAD])
    assert keep[canvas[0] != PAD].tolist() == [step == "k" for step in steps.replace("i", "")]
    assert present[target[0] != PAD].tolist() == [step == "k" for step in steps.replace("d", "")]
    assert pruned[pruned != PAD].tolist() == canvas[0, keep].tolist()
    assert counts[pruned != PAD].tolist() == list(map(len, steps.replace("d", "").split("k")[1:]))
    assert (canvas != PAD).sum() - keep.sum() + counts.sum() == distance


@pytest.mark.parametrize(
    ("text", "goal", "kept", "inserted"),
    [
        ("aa", "a", [1, 0], [0, 0]),
        ("a", "aa", [1], [0, 1]),
        ("ab", "ba", [0, 1], [0, 1]),
        ("axc", "abc", [1, 0, 1], [0, 1, 0]),
    ],
)
def test_ties_keep_the_earliest_tokens(text, goal, kept, inserted):
    keep, _, _, counts = expert(*(canvases([list(map(ord, t))], WIDTH) for t in (text, goal)))
    assert keep[0, 1 : 1 + len(kept)].tolist() == kept
    assert counts[0, : len(inserted)].tolist() == inserted


def test_a_row_of_padding_has_no_labels():
    blank = np.zeros((1, WIDTH), np.int32)
    assert not any(each.any() for each in expert(blank, blank))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), min_size=8, max_size=8))
def test_an_edit_deletes_and_opens_holes_from_the_left_while_there_is_room(steps):
    keep, counts = (np.array([column]) for column in zip(*steps, strict=True))
    room, expected = 8 - keep.sum(), []
    for token, (stays, count) in enumerate(steps, 10):
        expected += [token] * stays + [HOLE] * min(count, room)
        room -= min(count, room)
    found = edit(keep, counts).carry(np.arange(10, 18)[None])
    assert found[0].tolist() == expected + [PAD] * room
