"""Each input gets a template: the retrieved text that a ranker, if there is one, likes best."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from d2tjax.config.resolve import stages_of
from d2tjax.config.schema import RANKER, Config
from d2tjax.data.batch import PAD, SOURCE_COLUMNS, UNKNOWN
from d2tjax.data.encoded import Encoded
from d2tjax.data.example import Example
from d2tjax.data.features import Features
from d2tjax.data.retrieval import Retriever
from d2tjax.runtime.classifying import Classifying, trained_classifier
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder

_INPUTS_AT_A_TIME = 1024


class Templates:
    def __init__(self, retriever: Retriever, features: Features, config: Config) -> None:
        self.retriever, self._features, self._config = retriever, features, config
        self._ranker: Classifying | None = None

    def load_ranker(self, folder: RunFolder, devices: Devices) -> None:
        for stage in stages_of(self._config):
            if stage.component == RANKER:
                self._ranker = trained_classifier(folder, stage, self._features, devices)

    def __call__(self, examples: Sequence[Example]) -> list[Example]:
        chosen = []
        for part, candidates in self.retrieved(examples):
            merits = iter(self._ranker(self.pairs(part, candidates))) if self._ranker else None
            for example, own in zip(part, candidates, strict=True):
                best = np.argmax(list(itertools.islice(merits, len(own)))) if merits else 0
                chosen.append(example._replace(source=example.source._replace(template=own[best])))
        return chosen

    def retrieved(
        self, examples: Sequence[Example]
    ) -> Iterator[tuple[Sequence[Example], list[list[str]]]]:
        for start in range(0, len(examples), _INPUTS_AT_A_TIME):
            part, count = examples[start : start + _INPUTS_AT_A_TIME], self._config.data.templates
            yield part, self.retriever([example.source for example in part], count or 1)

    def pairs(self, examples: Sequence[Example], candidates: list[list[str]]) -> list[Encoded]:
        features, pairs = self._features, []
        width = features.extras.second_tokens
        for example, texts in zip(examples, candidates, strict=True):
            row = features.encode(example._replace(references=()), self._config.data.unlimited)
            untagged = row._replace(layout=row.layout[:, : SOURCE_COLUMNS - 1])
            for text in texts:
                ids = [features.token_ids.get(w, UNKNOWN) for w in features.tokeniser.split(text)]
                pairs.append(untagged._replace(second=(ids + [PAD] * width)[:width]))
        return pairs
