"""The splits that `data.source` names: a corpus or the user's files."""

import functools
import os
from typing import TYPE_CHECKING, Any

from d2tjax.config.resolve import Overrides, merge, parse_overrides, validate
from d2tjax.config.schema import Data
from d2tjax.data.corpora import CORPORA, read_split
from d2tjax.data.example import Example, Source, digest, group_by_input
from d2tjax.data.files import check_names, is_input, read_file
from d2tjax.errors import D2TError, suggest
from d2tjax.storage import STANDARD_INPUT, PathLike, locate

if TYPE_CHECKING:
    from d2tjax.data.builders import PreparedCorpus

SPLITS = ("train", "valid", "test")
_READING_KEYS = ("target", "id", "draft", "required", "fields", "ignore", "valid", "test")
_ALIASES = {"dev": "valid", "validation": "valid"}
# Without `data.valid`, one input in this many is held out, up to the limit.
_HOLD_OUT_ONE_IN = 20
_HOLD_OUT_LIMIT = 500


def split_name(name: str) -> str:
    split = _ALIASES.get(name, name)
    if split not in SPLITS:
        raise D2TError(f"unknown split {name!r}; {suggest(name, SPLITS)}")
    return split


def with_absolute_paths(config: Data) -> Data:
    """The same data, named so that it is found from any working folder."""
    paths = {key: getattr(config, key) for key in ("source", "valid", "test")}
    files = {
        key: path for key, path in paths.items() if path not in (None, STANDARD_INPUT, *CORPORA)
    }
    return config.model_copy(update={key: str(locate(path)) for key, path in files.items()})


def data_settings(source: PathLike, overrides: Overrides = None) -> Data:
    """Settings for commands that read data and train nothing."""
    changes = parse_overrides(overrides)
    usable = [f"data.{name}" for name in _READING_KEYS]
    for key in changes:
        if key not in usable:
            raise D2TError(f"{key} would have no effect here; {suggest(key, usable)}")
    return validate(Data, merge({"data": {"source": os.fspath(source)}}, changes)["data"], "data.")


class Dataset:
    """Examples by split, grouped by input. Each split is read when first asked for."""

    def __init__(self, config: Data, prepare: bool = True) -> None:
        """Without `prepare`, a corpus is read from its raw files, and TFDS is never imported."""
        if config.source is None:
            raise D2TError("no data given; name a corpus or a file with --data")
        self._config, self.source, self._prepare = config, config.source, prepare
        self.corpus = CORPORA.get(self.source)
        if self.corpus and config.target != Data().target and not (config.valid or config.test):
            raise D2TError(f"data.target would have no effect: {self.source} is a corpus")
        if self.corpus and (config.draft or config.required) and not (config.valid or config.test):
            raise D2TError(f"{self.source} is a corpus, with no column of drafts or phrases")
        self._splits: dict[str, list[Example]] = {}

    @functools.cached_property
    def prepared(self) -> "PreparedCorpus":
        from d2tjax.data.builders import PreparedCorpus

        assert self.corpus is not None
        return PreparedCorpus(self.corpus)

    def convention(self, split: str) -> str:
        """How a split is customarily scored. Another file may hold values that E2E's does not."""
        is_own_file = self.corpus is None or getattr(self._config, split, None)
        if self.corpus is not None and not (is_own_file and self.corpus.convention == "e2e"):
            return self.corpus.convention
        return "totto" if self.split(split)[0].source.context else "plain"

    def usual_split(self) -> str:
        """The one to score when none is named."""
        return "test" if self.split("test") else "valid"

    def split(self, name: str) -> list[Example]:
        """Empty for a split that the data does not have."""
        if name not in self._splits:
            self._splits[name] = self._read(name)
        return self._splits[name]

    def require(self, name: str) -> list[Example]:
        if examples := self.split(name):
            return examples
        hint = "" if name == "train" else f"; name a file for it with data.{name}=FILE"
        raise D2TError(f"{self.source} has no {name} split{hint}")

    def is_held_out(self, name: str) -> bool:
        """Whether this split is cut from the one file by `_hold_out`."""
        return self.corpus is None and self._config.valid is None and name != "test"

    @functools.cached_property
    def whole_file(self) -> list[Example]:
        if self.source != STANDARD_INPUT and not locate(self.source).exists():
            raise D2TError(f"{self.source} is neither a file nor a corpus ({', '.join(CORPORA)})")
        return group_by_input(read_file(self.source, self._config, targets=True, check=True))

    def _read(self, name: str) -> list[Example]:
        if path := getattr(self._config, name, None):
            return group_by_input(read_file(path, self._config, targets=True))
        if self.corpus is not None and not self._prepare:
            return self._narrow(read_split(self.corpus, name))
        if self.corpus is not None:
            return self._narrow(self.prepared.read(name)) if name in self.prepared.splits else []
        if self.is_held_out(name):
            return _hold_out(self.whole_file)[name]
        return self.whole_file if name == "train" else []

    def _narrow(self, examples: list[Example]) -> list[Example]:
        config = self._config
        if not (config.fields or config.ignore or config.id):
            return examples
        fields = dict.fromkeys(field for each in examples for field, _ in each.source.records)
        check_names(config, fields, self.source)
        kept = {field for field in fields if is_input(field, config)}
        return group_by_input(
            each._replace(source=Source(tuple(r for r in each.source.records if r.field in kept)))
            for each in examples
        )


def _hold_out(examples: list[Example]) -> dict[str, list[Example]]:
    """A split by a hash of the input: the same for every seed, with no input on both sides."""
    count = min(len(examples) // _HOLD_OUT_ONE_IN, _HOLD_OUT_LIMIT)
    ranked = sorted(range(len(examples)), key=lambda index: digest(examples[index].source.key))
    return {
        "valid": [examples[index] for index in sorted(ranked[:count])],
        "train": [examples[index] for index in sorted(ranked[count:])],
    }


def prepare(data: PathLike, overrides: Overrides = None) -> dict[str, Any]:
    """Build a corpus's TFDS data set, or check a file, and describe the splits that it has."""
    dataset = Dataset(data_settings(data, overrides))
    splits = {name: _statistics(examples) for name in SPLITS if (examples := dataset.split(name))}
    folder = str(dataset.prepared.folder) if dataset.corpus else None
    return {"data": dataset.source, "folder": folder, "splits": splits}


def _statistics(examples: list[Example]) -> dict[str, Any]:
    lengths = [len(text.split()) for example in examples for text in example.references]
    fields = dict.fromkeys(field for example in examples for field, _ in example.source.records)
    return {
        "inputs": len(examples),
        "references": len(lengths),
        "fields": list(fields),
        "mean_words": round(sum(lengths) / len(lengths), 1),
        "max_words": max(lengths),
    }
