"""A trained run, ready to generate."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from d2tjax.config.resolve import Overrides, component_of, parse_overrides, resolve, stages_of
from d2tjax.config.schema import GENERATOR, Config, Data, Stage
from d2tjax.data.example import Example, Source, without_references
from d2tjax.data.features import Encoded
from d2tjax.data.files import read_file, read_mappings
from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.models.build import build_model
from d2tjax.runtime.candidates import Candidate
from d2tjax.runtime.devices import Devices
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.generation import Generator
from d2tjax.seams import Params
from d2tjax.storage import PathLike

Input = Iterable[Mapping[str, Any]] | PathLike
"""Mappings of fields to values, or a CSV or JSON Lines file, or `-` for standard input."""

_START_COLUMNS = ("draft", "required")
_READING_KEYS = tuple(
    f"data.{name}"
    for name in (
        "id",
        "ignore",
        "target",
        "max_source_tokens",
        "max_target_tokens",
        *_START_COLUMNS,
    )
)


@dataclass(frozen=True)
class Generation:
    """What was generated for one input row."""

    id: str | None
    candidates: list[Candidate]
    """The n-best list, best first, or the samples."""

    @property
    def text(self) -> str:
        return self.candidates[0].text


class Run:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.folder, self.config = folder, config
        stage = _latest_generator(folder, config)
        self.features = folder.read_features()
        self.devices = Devices.first(config.devices)
        self.model = build_model(stage.model, self.features)
        self.stage_folder = folder.stage(stage.name)
        self.params = self.devices.replicate(self.stage_folder.read_weights())
        self.generator = Generator(self.model, self.features, self.devices)

    def generate(self, rows: Input, overrides: Overrides = None) -> list[str]:
        """One text for each row, in order. `overrides` are `decode.*` settings for this call."""
        config = self._with(overrides)
        if config.decode.texts_per_row > 1:
            raise D2TError("generate gives one text for each row; for more, call generate_all")
        return [each.text for each in self.decode(self.read(rows, config), config)]

    def generate_all(
        self, rows: Input, overrides: Overrides = None, trace: bool = False
    ) -> list[Generation]:
        """Each row's id and scored candidates. `trace` adds an edit model's rounds."""
        config = self._with(overrides)
        if trace and not self.model.config.edits:
            raise D2TError("a trace shows rounds of edits; it needs a model such as levenshtein")
        return self.decode(self.read(rows, config), config, trace)

    def decode(
        self, examples: Sequence[Example], config: Config, trace: bool = False
    ) -> list[Generation]:
        distinct: dict[Source, Example] = {}
        for example in without_references(examples):
            distinct.setdefault(example.source, example)
        encoded = self.encode(list(distinct.values()), config)
        results = self.generator(self.params, encoded, config.decode, config.seed, trace)
        self._warn_of_losses(encoded, results)
        by_input = dict(zip(distinct, results, strict=True))
        return [Generation(each.id, by_input[each.source]) for each in examples]

    def encode(self, examples: Sequence[Example], config: Config) -> list[Encoded]:
        self.features.warn_of_unseen_fields(examples)
        return [self.features.encode(example, config.data) for example in examples]

    def with_weights(self, params: Params) -> Self:
        """The same run, with its compiled searches, but other weights."""
        other = copy.copy(self)
        other.params = params
        return other

    def log_compilation(self) -> None:
        seconds = self.generator.compile_seconds
        log.info(
            f"decoded on {self.devices.description}; compiling or loading took {seconds:.1f} s"
        )

    def _with(self, overrides: Overrides) -> Config:
        return with_overrides(self.config, overrides, _READING_KEYS) if overrides else self.config

    def read(self, rows: Input, config: Config) -> list[Example]:
        # The columns that training had are optional, but one that is named now must be there.
        data = config.data
        needed = [
            key
            for key in _START_COLUMNS
            if getattr(data, key) and getattr(data, key) != getattr(self._training_data, key)
        ]
        if isinstance(rows, str | os.PathLike):
            return read_file(rows, data, targets=False, fields=self.features.fields, needed=needed)
        return read_mappings(rows, data, needed)

    @functools.cached_property
    def _training_data(self) -> Data:
        return self.folder.read_manifest()[0].data

    def _warn_of_losses(self, rows: list[Encoded], results: list[list[Candidate]]) -> None:
        cut = [row for row, found in zip(rows, results, strict=True) if found[0].at_limit]
        if cut:
            log.warning(
                f"{len(cut)} texts were ended by decode.max_length, first at {cut[0].place}"
            )
        if not self.model.config.copying:
            size = self.features.vocabulary_size
            if unread := [row for row in rows if max(row.ids) >= size]:
                log.warning(
                    f"{len(unread)} inputs hold words that this model neither knows nor can copy, "
                    f"first at {unread[0].place}; train with model.copying=true to keep them"
                )


def with_overrides(config: Config, overrides: Overrides, also: Sequence[str] = ()) -> Config:
    """A trained run's settings with changes to `decode.*`, or to the keys in `also`."""
    changes = parse_overrides(overrides)
    if "seed" in changes:
        changes["decode.seed"] = changes.pop("seed")
    changed = resolve(config.model_dump() | {"devices": config.devices}, changes)
    for key in changes:
        if not key.startswith("decode.") and key not in also:
            usable = ", ".join(("decode.*", *also))
            raise D2TError(f"{key} would have no effect on a trained run; it takes {usable}")
    return changed


def settings_of(path: PathLike, overrides: Overrides = None, also: Sequence[str] = ()) -> Config:
    """The checked settings for using a run. No weights are read."""
    folder = RunFolder(path)
    config = folder.with_chosen_decode(folder.read_manifest()[0])
    changes = parse_overrides(overrides)
    if (component := changes.pop("component", GENERATOR)) != GENERATOR:
        config = component_of(config, component)
    return with_overrides(config, changes, ("devices", *_READING_KEYS, *also))


def load(path: PathLike, overrides: Overrides = None) -> Run:
    """Open a run folder. `overrides` are `decode.*` for all calls, `devices` and `component`."""
    return Run(RunFolder(path), settings_of(path, overrides))


def _latest_generator(folder: RunFolder, config: Config) -> Stage:
    stages = [stage for stage in stages_of(config) if stage.component == GENERATOR]
    trained = [stage for stage in stages if folder.stage(stage.name).has_weights()]
    if not trained:
        raise D2TError(f"{folder.path} has no weights yet; run its train command again to resume")
    if folder.stage(stages[-1].name).read_result() is None:
        log.warning(f"{folder.path} has not finished training; using its best weights so far")
    return trained[-1]
