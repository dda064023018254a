"""Each metric against a library, or a slow and obvious version, on random texts."""

import itertools
import math
import random
import statistics
from collections import Counter

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from nltk import ngrams
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu, sentence_bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer

from d2tjax import score
from d2tjax.metrics.tokens import TREEBANK


def texts(words, least=0):
    return st.lists(st.sampled_from(words), min_size=least, max_size=9).map(" ".join)


def corpora(words):
    """Outputs, and for each a list of references."""
    pair = st.tuples(texts(words), st.lists(texts(words, 1), min_size=1, max_size=3))
    return st.lists(pair, min_size=1, max_size=4).map(lambda pairs: list(zip(*pairs, strict=True)))


PLAIN = corpora(["a", "b", "0"])
PUNCTUATED = corpora(["a", "A.", "É", "3.5,", "£20-25", "x-\ny", "&amp;", "(b)", "it's"])


def ours(corpus, name, *sources, **options):
    return pytest.approx(score(*corpus, *sources, metrics=name, **options)[name], abs=1e-6)


@given(PLAIN | PUNCTUATED)
def test_bleu_and_chrf_are_sacrebleus(corpus):
    outputs, streams = corpus[0], list(itertools.zip_longest(*corpus[1]))
    assert sacrebleu.corpus_bleu(outputs, streams, lowercase=True).score == ours(corpus, "bleu")
    assert sacrebleu.corpus_chrf(outputs, streams).score == ours(corpus, "chrf")


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(corpora(["a", "b"]))
def test_wikibios_bleu_is_nltks(corpus):
    outputs, references = corpus
    split = [[text.split() for text in each] for each in references]
    expected = 100 * corpus_bleu(split, [text.split() for text in outputs])
    assert expected == ours(corpus, "bleu", convention="wikibio")


@given(PLAIN)
def test_cider_and_the_challenges_rouge_are_pycocoevalcaps(corpus):
    outputs, references = dict(enumerate([text] for text in corpus[0])), dict(enumerate(corpus[1]))
    assert Cider().compute_score(references, outputs)[0] == ours(corpus, "cider")
    assert 100 * Rouge().compute_score(references, outputs)[0] == ours(corpus, "rouge_l")


@given(corpora(["runs", "Running", "run,", "was", "3.5"]))
def test_rouge_on_stems_is_rouge_scores(corpus):
    for name, theirs in {"1": "1", "2": "2", "4": "4", "l": "L"}.items():
        scorer = RougeScorer([f"rouge{theirs}"], use_stemmer=True)
        found = [scorer.score_multi(refs, text) for text, refs in zip(*corpus, strict=True)]
        expected = 100 * statistics.mean(each[f"rouge{theirs}"].fmeasure for each in found)
        assert expected == ours(corpus, f"rouge_{name}", convention="summary")


def counted(text, order):
    return Counter(ngrams(text.split(), order))


@pytest.mark.parametrize(("name", "highest"), [("nist", 5), ("nist_4", 4)])
@given(corpus=PLAIN)
def test_nist_follows_its_definition(name, highest, corpus):
    outputs, references = corpus
    flat = list(itertools.chain(*references))
    uses = sum((counted(text, n) for text in flat for n in range(1, 6)), Counter())
    uses[()] = words = sum(len(text.split()) for text in flat)
    total = 0
    for n in range(1, highest + 1):
        gain = sum(
            min(count, max(counted(each, n)[gram] for each in own))
            * math.log2(uses[() if gram[:-1] == ("0",) else gram[:-1]] / uses[gram])
            for text, own in zip(outputs, references, strict=True)
            for gram, count in counted(text, n).items()
            if uses[gram]
        )
        total += gain / max(sum(counted(text, n).total() for text in outputs), 1)
    share = sum(len(text.split()) for text in outputs) / (words * len(outputs) / len(flat))
    penalty = 0.5 ** (math.log(min(share, 1), 1.5) ** 2) if share else 0
    assert penalty * total == ours(corpus, name)


def mean_sentence_bleu(pairs):
    smooth = SmoothingFunction().method1
    return 100 * statistics.mean(
        sentence_bleu([other.split() for other in others], text.split(), smoothing_function=smooth)
        for text, others in pairs
    )


@given(
    st.lists(texts("abc"), min_size=2, max_size=5),
    st.lists(texts("abc", 1), min_size=1, max_size=3),
)
def test_self_forward_and_backward_bleu_are_means_of_nltks_sentence_bleu(samples, real):
    others = [(text, samples[:at] + samples[at + 1 :]) for at, text in enumerate(samples)]
    corpus = samples, real
    assert mean_sentence_bleu(others) == ours(corpus, "self_bleu")
    assert mean_sentence_bleu((text, real) for text in samples) == ours(corpus, "forward_bleu")
    assert mean_sentence_bleu((text, samples) for text in real) == ours(corpus, "backward_bleu")


def test_large_pools_score_as_small_ones_do(monkeypatch):
    generator = random.Random(0)
    lines = [" ".join(generator.choices("abcdefg", k=generator.randrange(1, 9))) for _ in range(80)]
    names = "self_bleu,forward_bleu,backward_bleu,distinct_3,repetition_2"
    whole = score(lines[:40], lines[40:], metrics=names)
    monkeypatch.setattr("d2tjax.metrics.ngrams._BLOCK_TOKENS", 8)
    assert score(lines[:40], lines[40:], metrics=names) == whole


def test_parent_credits_what_only_the_table_says():
    """By hand. Of the output's n-grams, those with `b` or `c` are partly or wholly entailed."""
    result = score(["a b c d"], ["a b x d"], [{"one": "b c", "two": "y"}], metrics="parent")
    precision = (1 * (2.5 / 3) * (2 / 3) * (2 / 4)) ** (1 / 4)
    recall = ((1 * (1 / 2) * 1e-5 * 1e-5) ** (1 / 4) * (1 / 2)) ** 0.5
    assert result["parent_precision"] == pytest.approx(100 * precision)
    assert result["parent_recall"] == pytest.approx(100 * recall)


def test_treebank_tokens_are_stanfords():
    text = "It isn't \"kid-friendly\" (3.5/5); you cannot pay £20-25 at St. John's Café..."
    expected = (
        "it is n't kid-friendly -lrb- 3.5 / 5 -rrb- you can not pay # 20-25 at st. john 's café"
    )
    assert list(TREEBANK.split(text)) == expected.split()
