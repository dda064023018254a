"""The settings when no recipe is named: a pointer-generator with checks, fitted to the data."""

from typing import Any, NamedTuple


class Shape(NamedTuple):
    """Of the training split."""

    texts: int
    fields: int
    own_words: int
    """The distinct words that texts have and their records do not."""


_SMALL, _LARGE, _MANY_FIELDS, _MANY_WORDS = 2_000, 200_000, 100, 15_000


def settings_for(shape: Shape) -> dict[str, Any]:
    settings: dict[str, Any] = {"model.selective_read": True, "model.table_features": True}
    width, batch, epochs, steps = 256, 64, 4, 1200
    if shape.texts < _SMALL:
        width, batch, steps = 128, 32, 800
        settings |= {"data.min_count": 1, "loss.hide_rate": 0.2}
    elif shape.texts >= _LARGE:
        width, batch, epochs = 512, 128, 2
        settings |= {"train.learning_rate": 0.002, "train.warmup": 500}
    if shape.fields > _MANY_FIELDS:
        # Most of these fields are rare, so their names say more than their own tokens could.
        settings |= {"data.linearise": "names", "data.min_field_count": 5, "model.dropout": 0.4}
        settings |= {"data.min_count": 8} if shape.texts >= _SMALL else {}
    if shape.own_words > _MANY_WORDS:
        settings |= {
            "data.tokeniser": "subword",
            "data.vocabulary_size": 16_000,
            "data.min_count": 1,
        }
    planned = max(steps, epochs * shape.texts // batch)
    return settings | {
        "model.embedding": width // 2,
        "model.encoder.size": width,
        "model.decoder.size": width,
        "train.batch_size": batch,
        "train.epochs": epochs,
        "train.min_steps": steps,
        "train.buckets": 4,
        # With `train.patience`, this ends training once the validation loss stops falling.
        "train.validate_every": min(5000, 100 * max(1, planned // 1000)),
    }
