"""Corpus-level scores of outputs against any number of references each."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from d2tjax.errors import D2TError, suggest

References = Sequence[Sequence[str] | str]
# sacreBLEU takes one stream for each reference slot, with None where an input has fewer.
_Streams = list[Any]
_CHINESE = re.compile("[\u4e00-\u9fff]")


def _bleu(streams: _Streams, tokenised: bool) -> Metric:
    """As the E2E challenge computes it: in lower case, with mteval-v13a's tokens."""
    is_chinese = 2 * sum(bool(_CHINESE.search(text)) for text in streams[0]) > len(streams[0])
    tokeniser = "none" if tokenised else "zh" if is_chinese else "13a"
    return BLEU(lowercase=True, tokenize=tokeniser, force=True, references=streams)


def _chrf(streams: _Streams, tokenised: bool) -> Metric:
    return CHRF(references=streams)


METRICS: dict[str, Callable[[_Streams, bool], Metric]] = {"bleu": _bleu, "chrf": _chrf}


def metric_names(metrics: Sequence[str] | str | None) -> list[str]:
    """Checked names, from a list or from `bleu,chrf`. None means all."""
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    names = [name.strip().lower() for name in names or METRICS]
    for name in names:
        if name not in METRICS:
            raise D2TError(f"unknown metric {name!r}; {suggest(name, METRICS)}")
    return names


class Scorer:
    """Prepares the references once, to score many sets of outputs."""

    def __init__(
        self,
        references: References,
        metrics: Sequence[str] | str | None = None,
        tokenised: bool = False,
    ) -> None:
        groups = [[texts] if isinstance(texts, str) else list(texts) for texts in references]
        if not groups:
            raise D2TError("there are no references to score against")
        for number, texts in enumerate(groups, 1):
            if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
                raise D2TError(f"input {number} has no reference, or an empty one")
        self._inputs = len(groups)
        streams = list(itertools.zip_longest(*groups))
        self._metrics = {name: METRICS[name](streams, tokenised) for name in metric_names(metrics)}

    def __call__(self, outputs: Sequence[str]) -> dict[str, Any]:
        if isinstance(outputs, str) or not all(isinstance(text, str) for text in outputs):
            raise D2TError("outputs must be a list of texts")
        if len(outputs) != self._inputs:
            raise D2TError(f"{len(outputs)} outputs for {self._inputs} inputs with references")
        metrics = self._metrics.items()
        scores = {name: metric.corpus_score(list(outputs), None).score for name, metric in metrics}
        signatures = {name: metric.get_signature().format() for name, metric in metrics}
        return {**scores, "inputs": self._inputs, "signatures": signatures}


def score(
    outputs: Sequence[str],
    references: References,
    sources: Sequence[Mapping[str, Any]] | None = None,
    *,
    metrics: Sequence[str] | str | None = None,
    tokenised: bool = False,
) -> dict[str, Any]:
    """Scores from 0 to 100. `references[i]` is the text, or the list of texts, for `outputs[i]`.

    `sources` are the records, for metrics that read them; BLEU and chrF do not.
    """
    if sources is not None and len(sources) != len(outputs):
        raise D2TError(f"{len(outputs)} outputs for {len(sources)} sources")
    return Scorer(references, metrics, tokenised)(outputs)
