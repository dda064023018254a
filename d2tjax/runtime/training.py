"""From a recipe and data to a finished run folder, stage by stage."""

import os
from collections.abc import Callable

import jax

from d2tjax import recipes
from d2tjax.config.resolve import Overrides, parse_overrides, stages_of
from d2tjax.config.schema import GENERATOR, NO_TEACHER, TEACHER, Config, Stage, Train
from d2tjax.data.batching import Batches
from d2tjax.data.datasets import SPLITS, Dataset, with_absolute_paths
from d2tjax.data.example import fingerprint
from d2tjax.data.features import Features
from d2tjax.messages import log
from d2tjax.metrics import Scorer
from d2tjax.models.build import AnyModel, build_model
from d2tjax.models.levenshtein import Levenshtein
from d2tjax.objectives.imitation import Imitation
from d2tjax.objectives.likelihood import Likelihood
from d2tjax.objectives.terms import Objective
from d2tjax.runtime.curriculum import Curriculum, Lessons
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.generation import Generator
from d2tjax.runtime.loop import Loop
from d2tjax.runtime.run import Run, load
from d2tjax.runtime.teacher import Teacher
from d2tjax.runtime.validation import Validator
from d2tjax.runtime.warm_start import adopt, borrow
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
    return Run(training.folder, training.folder.with_chosen_decode(training.config))


def objective_of(model: AnyModel, stage: Stage, devices: Devices) -> Objective:
    dtype = devices.compute_type(stage.train.precision)
    if isinstance(model, Levenshtein):
        return Imitation(model, stage.loss, dtype)
    return Likelihood(model, stage.loss, dtype)


def batches_of(lessons: Lessons, config: Train, seed: int, devices: Devices) -> Batches:
    rows = devices.count * len(devices.for_training(config)) * config.accumulate
    multiples = rows, devices.length_multiple
    return Batches(lessons.train, config, seed, *multiples, lessons.pools)


class _Training:
    """Checks everything that it can before it writes to the folder."""

    def __init__(self, config: Config, folder: RunFolder) -> None:
        folder.check_is_free()
        self.folder, self.devices = folder, Devices.first(config.devices)
        self.dataset = Dataset(config.data)
        init = config.init and str(locate(config.init))
        teacher = config.teacher
        if teacher not in (None, NO_TEACHER):
            teacher = str(locate(teacher))
        self.config = config.model_copy(
            update={"data": with_absolute_paths(config.data), "init": init, "teacher": teacher}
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
        self.teacher = Teacher(self.config, folder) if config.has_teacher else None
        self.curriculum = Curriculum(self.dataset, self.features, self.config)

    def fit_stages(self) -> None:
        stages = stages_of(self.config)
        self._describe(stages[-1].model.copying)
        for index, stage in enumerate(stages):
            # Later stages were built on this one's weights, so it cannot go on.
            if any(self.folder.stage(later.name).has_checkpoint() for later in stages[index + 1 :]):
                log.info(f"{stage.name}: already trained")
                continue
            model = build_model(stage.model, self.features)
            loop = self._loop(stage, model)
            params = (
                None if loop.is_finished() else self._first_params(model, stage, stages[:index])
            )
            self.folder.write_manifest(self.config, self.fingerprints)
            self.folder.write_features(self.features)
            if self.teacher:
                self.teacher.save_texts()
            if params is None:
                log.info(f"{stage.name}: already trained")
                continue
            if stage.component == TEACHER:
                self.folder.write_teacher_texts(None)
            loop.fit(params, (self.config.seed + index) % 2**32)

    def _loop(self, stage: Stage, model: AnyModel) -> Loop:
        devices, train = self.devices, stage.train
        objective = objective_of(model, stage, devices)
        teacher = self.teacher if stage.component == GENERATOR else None
        lessons = self.curriculum.lessons(stage, teacher)
        batches = batches_of(lessons, train, self.config.seed, devices)
        validator = None
        if lessons.valid:
            validator = Validator(
                objective, lessons.valid, train, devices, self._judge(stage, model)
            )
        return Loop(stage, objective, batches, validator, self.folder, devices)

    def _judge(self, stage: Stage, model: AnyModel) -> Callable[[Params], float] | None:
        """The score of decoded text that `train.select` names, against the real references."""
        metric = stage.train.select
        if metric == "loss":
            return None
        examples = self.dataset.split("valid")
        scorer = Scorer.of(examples, [metric], self.dataset.convention("valid"))
        generator = Generator(model, self.features, self.devices)

        def judge(params: Params) -> float:
            found = generator(params, self.curriculum.valid, stage.decode, self.config.seed)
            return scorer([best.text for best, *_ in found])[metric]

        return judge

    def _first_params(self, model: AnyModel, stage: Stage, earlier: list[Stage]) -> Params:
        """Fresh weights, under those of the component's last stage, of `init` or of the teacher."""
        params = jax.jit(model.initial_params)(jax.random.key(self.config.seed))
        if self.folder.stage(stage.name).has_checkpoint():
            return params
        if before := [each.name for each in earlier if each.component == stage.component]:
            trained, features = self.folder.stage(before[-1]).read_weights(), self.features
            origin = f"stage {before[-1]}"
        elif self.config.init:
            run = load(self.config.init)
            trained, features, origin = run.params, run.features, f"init={self.config.init}"
        elif self.teacher and stage.component == GENERATOR and stage.train.start_from_teacher:
            run = self.teacher.run
            return borrow(params, run.params) if run.features == self.features else params
        else:
            return params
        return adopt(params, trained, len(features.tokens), len(features.fields), origin)

    def _describe(self, copying: bool) -> None:
        features, train, valid = self.features, self.curriculum.train, self.curriculum.valid
        texts = sum(len(example.targets) for example in train)
        log.info(
            f"data: {len(train):,} inputs with {texts:,} texts to train on, "
            f"{len(valid):,} to validate on; fields: {', '.join(features.fields)}"
        )
        unknown = features.unknown_rate(train, copying)
        log.info(
            f"vocabulary: {len(features.tokens):,} tokens; {unknown:.2%} of the texts' tokens are "
            f"unknown; delexicalised: {', '.join(features.delexicalised) or 'nothing'}"
        )
        if unknown > _WORRYING_UNKNOWN_RATE:
            log.warning("many words are unknown; try data.tokeniser=subword or data.min_count=1")
        if not valid:
            log.warning("too few inputs to hold any out for validation; the last weights are kept")
