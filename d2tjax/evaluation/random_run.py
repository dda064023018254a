"""A run with random weights, for timing a size that has not been trained."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from d2tjax import recipes
from d2tjax.config.resolve import component_of
from d2tjax.config.schema import GENERATOR
from d2tjax.data.datasets import SPLITS, Dataset
from d2tjax.data.example import fingerprint
from d2tjax.data.learning import learn_features
from d2tjax.errors import D2TError
from d2tjax.models.build import build_model
from d2tjax.runtime import process
from d2tjax.runtime.folder import RunFolder


def write_random_run(
    recipe: str, changes: Mapping[str, Any], length: int, folder: RunFolder
) -> None:
    """The vocabulary is filled up to the recipe's size: the output layer is much of the cost."""
    process.configure()
    forced = {"decode.min_length": length, "decode.max_length": length}
    if not recipes.load(recipe, changes).model.writes:
        raise D2TError(f"{recipe} has no network that writes text")
    config = component_of(recipes.load(recipe, {**changes, **forced}), GENERATOR)
    dataset = Dataset(config.data, prepare=False)
    features = learn_features(dataset.require("train"), config.data)
    spare = (f"word{number}" for number in range(len(features.tokens), config.data.vocabulary_size))
    features = dataclasses.replace(features, tokens=(*features.tokens, *spare))
    folder.write_manifest(config, {split: fingerprint(dataset.split(split)) for split in SPLITS})
    folder.write_features(features)
    *_, stage = map(folder.stage, config.stages)
    model = build_model(config.model, features)
    stage.write_weights(jax.jit(model.initial_params)(jax.random.key(config.seed)))
    stage.write_result({"steps": 0})
