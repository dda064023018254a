"""The model that settings and a vocabulary call for."""

from d2tjax.config import parts
from d2tjax.data.batching import round_up
from d2tjax.data.features import Features
from d2tjax.models.classifier import Classifier
from d2tjax.models.levenshtein import Levenshtein
from d2tjax.models.ranker import Ranker
from d2tjax.models.seq2seq import Seq2Seq

AnyModel = Seq2Seq | Levenshtein
_COUNT_MULTIPLE = 16


def build_model(config: parts.Model, features: Features) -> AnyModel:
    sizes = config, features.vocabulary_size, features.embedded_fields, features.most_rows
    if config.edits:
        longest_gap = round_up(features.longest_target + 1, _COUNT_MULTIPLE) - 1
        return Levenshtein(*sizes, features.extras, longest_gap)
    return Seq2Seq(*sizes, features.extras)


def build_classifier(config: parts.Model, features: Features) -> Classifier:
    if config.decoder.kind == "relevance":
        return Ranker(config, features.vocabulary_size, 1, extras=features.extras._replace(tags=()))
    return Classifier(config, features.vocabulary_size, 1, labels=len(features.labels))
