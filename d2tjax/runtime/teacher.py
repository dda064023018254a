"""Distillation: a teacher's texts take the place of the references."""

import functools
from collections.abc import Sequence

from d2tjax.config.resolve import component_of
from d2tjax.config.schema import TEACHER, Config
from d2tjax.data.example import Example, without_references
from d2tjax.messages import log
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.loading import load_network
from d2tjax.runtime.network_run import NetworkRun


class Teacher:
    """The run that `teacher` names, or this run's own component. The folder keeps its texts."""

    def __init__(self, config: Config, folder: RunFolder) -> None:
        self._config, self._folder = config, folder
        self._new_texts: dict[str, list[str]] | None = None

    @functools.cached_property
    def run(self) -> NetworkRun:
        config = self._config
        if config.teacher is None:
            return NetworkRun(self._folder, component_of(config, TEACHER))
        return load_network(config.teacher, {"devices": config.devices})

    def relabel(self, splits: dict[str, list[Example]]) -> dict[str, list[Example]]:
        """Each example with one text: the teacher's, or else the first reference if it has one."""
        texts = self._new_texts or self._folder.read_teacher_texts() or {}
        if new := {name: each for name, each in splits.items() if name not in texts}:
            log.info(f"teacher: decoding {sum(map(len, new.values())):,} inputs")
            texts = self._new_texts = texts | {name: self._decode(new[name]) for name in new}
        return {
            name: [
                example._replace(references=(text or example.references[0],))
                for example, text in zip(examples, texts[name], strict=True)
                if text or example.references
            ]
            for name, examples in splits.items()
        }

    def save_texts(self) -> None:
        if self._new_texts is not None:
            self._folder.write_teacher_texts(self._new_texts)
            self._new_texts = None

    def _decode(self, examples: Sequence[Example]) -> list[str]:
        """No text where it does not finish one, or cannot say a word of the record."""
        run, config = self.run, self.run.config
        unlimited = config.model_copy(update={"data": config.data.unlimited})
        rows = run.encode(without_references(examples), unlimited)
        size = run.features.vocabulary_size
        able = [
            at for at, row in enumerate(rows) if run.model.config.copying or max(row.ids) < size
        ]
        found = run.generator(run.params, [rows[at] for at in able], config.decode, config.seed)
        texts = {
            at: best.text for at, (best, *_) in zip(able, found, strict=True) if not best.at_limit
        }
        return [texts.get(at, "") for at in range(len(rows))]
