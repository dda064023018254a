"""From a recipe and data to a finished run folder, stage by stage."""

import os

import jax

from d2tjax import recipes
from d2tjax.config.resolve import Overrides, parse_overrides, stages_of
from d2tjax.config.schema import Config, Stage
from d2tjax.data.batching import Batches
from d2tjax.data.datasets import SPLITS, Dataset, with_absolute_paths
from d2tjax.data.example import fingerprint
from d2tjax.data.features import Encoded, Features
from d2tjax.messages import log
from d2tjax.metrics import Scorer
from d2tjax.models.seq2seq import Seq2Seq
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.generation import Generator
from d2tjax.runtime.loop import Loop
from d2tjax.runtime.run import Run, load
from d2tjax.runtime.validation import Validator
from d2tjax.runtime.warm_start import adopt
from d2tjax.seams import Params
from d2tjax.storage import PathLike, locate

# Above this share of unknown words in the texts, the output will be visibly poor.
_WORRYING_UNKNOWN_RATE = 0.05


def train(
    recipe: PathLike | None = None,
    *,
    data: PathLike | None = None,
    out: PathLike,
    overrides: Overrides = None,
) -> Run:
    """Train a built-in recipe or a YAML file into the folder `out`, or resume the run there."""
    changes = parse_overrides(overrides)
    if data is not None:
        changes["data.source"] = os.fspath(data)
    config = recipes.load(os.fspath(recipe) if recipe else None, changes)
    training = _Training(config, RunFolder(out))
    training.fit_stages()
    return Run(training.folder, training.config)


class _Training:
    """Checks everything that it can before it writes to the folder."""

    def __init__(self, config: Config, folder: RunFolder) -> None:
        folder.check_is_free()
        self.folder, self.devices = folder, Devices.first(config.devices)
        self.dataset = Dataset(config.data)
        init = config.init and str(locate(config.init))
        self.config = config.model_copy(
            update={"data": with_absolute_paths(config.data), "init": init}
        )

        examples = self.dataset.require("train")
        self.fingerprints = {split: fingerprint(self.dataset.split(split)) for split in SPLITS}
        if folder.exists():
            folder.check_resumes(self.config, self.fingerprints)
        if folder.has_features():
            self.features = folder.read_features()
        else:
            base = load(init).features if init else None
            self.features = Features.learn(examples, config.data, base)
        self.train, self.valid = self._encode("train"), self._encode("valid")

    def _encode(self, split: str) -> list[Encoded]:
        examples = self.dataset.split(split)
        self.features.warn_of_unseen_fields(examples)
        return [self.features.encode(example, self.config.data) for example in examples]

    def fit_stages(self) -> None:
        stages = stages_of(self.config)
        self._describe(stages[-1].model.copying)
        for index, stage in enumerate(stages):
            # Later stages were built on this one's weights, so it cannot go on.
            if any(self.folder.stage(later.name).has_checkpoint() for later in stages[index + 1 :]):
                log.info(f"{stage.name}: already trained")
                continue
            model = Seq2Seq(stage.model, self.features.vocabulary_size, len(self.features.fields))
            loop = self._loop(stage, model)
            params = (
                None if loop.is_finished() else self._first_params(model, stage, stages[:index])
            )
            self.folder.write_manifest(self.config, self.fingerprints)
            self.folder.write_features(self.features)
            if params is None:
                log.info(f"{stage.name}: already trained")
            else:
                loop.fit(params, (self.config.seed + index) % 2**32)

    def _loop(self, stage: Stage, model: Seq2Seq) -> Loop:
        devices, train = self.devices, stage.train
        objective = Likelihood(model, stage.loss, devices.compute_type(train.precision))
        rows = devices.count * len(devices.for_training(train)) * train.accumulate
        batches = Batches(self.train, train, self.config.seed, rows, devices.length_multiple)
        validator = None
        if self.valid:
            references = [example.references for example in self.dataset.split("valid")]
            scorer = None
            if train.select != "loss":
                scorer = Scorer(references, [train.select], self.dataset.is_tokenised)
            generator = Generator(model, self.features, devices)
            validator = Validator(
                self.valid, objective, generator, scorer, self.config, train, devices
            )
        return Loop(stage, objective, batches, validator, self.folder, devices)

    def _first_params(self, model: Seq2Seq, stage: Stage, earlier: list[Stage]) -> Params:
        """Fresh weights, overlaid with those of the component's last stage, or else of `init`."""
        params = jax.jit(model.initial_params)(jax.random.key(self.config.seed))
        if self.folder.stage(stage.name).has_checkpoint():
            return params
        if before := [each.name for each in earlier if each.component == stage.component]:
            trained, features = self.folder.stage(before[-1]).read_weights(), self.features
            origin = f"stage {before[-1]}"
        elif self.config.init:
            run = load(self.config.init)
            trained, features, origin = run.params, run.features, f"init={self.config.init}"
        else:
            return params
        return adopt(params, trained, len(features.tokens), len(features.fields), origin)

    def _describe(self, copying: bool) -> None:
        features = self.features
        texts = sum(len(example.targets) for example in self.train)
        log.info(
            f"data: {len(self.train):,} inputs with {texts:,} texts to train on, "
            f"{len(self.valid):,} to validate on; fields: {', '.join(features.fields)}"
        )
        unknown = features.unknown_rate(self.train, copying)
        log.info(
            f"vocabulary: {len(features.tokens):,} tokens; {unknown:.2%} of the texts' tokens are "
            f"unknown; delexicalised: {', '.join(features.delexicalised) or 'nothing'}"
        )
        if unknown > _WORRYING_UNKNOWN_RATE:
            log.warning("many words are unknown; try data.tokeniser=subword or data.min_count=1")
        if not self.valid:
            log.warning("too few inputs to hold any out for validation; the last weights are kept")
