"""The texts of the training inputs that are most like a given one, by BM25."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from etils import epath

from d2tjax.data.documents import text_of, words_in
from d2tjax.data.example import Example, Source, digest
from d2tjax.errors import D2TError
from d2tjax.storage import local_copy

_TEXTS = "texts.json"


def _words(source: Source) -> list[str]:
    """Never none, which the library refuses."""
    return [word.casefold() for word in words_in(text_of(source))] or [" "]


def _identity(words: list[str]) -> str:
    return digest(sorted(words))[:16]


class Retriever:
    def __init__(self, index: Any, texts: list[str], identities: list[str]) -> None:
        self._index, self._texts, self._identities = index, texts, identities
        self._rows: dict[str, list[int]] = {}
        for row, identity in enumerate(identities):
            self._rows.setdefault(identity, []).append(row)

    @classmethod
    def of(cls, train: Sequence[Example]) -> Self:
        import bm25s

        documents = [_words(example.source) for example in train]
        numbers: dict[str, int] = {}
        # The library would number the words in an order that differs from process to process.
        ids = [[numbers.setdefault(word, len(numbers)) for word in words] for words in documents]
        index = bm25s.BM25()
        index.index((ids, numbers), show_progress=False)
        return cls(index, [each.references[0] for each in train], list(map(_identity, documents)))

    @classmethod
    def read(cls, folder: epath.Path) -> Self:
        import bm25s

        try:
            local = local_copy(folder)
            index = bm25s.BM25.load(str(local), show_progress=False)
            return cls(index, *json.loads((local / _TEXTS).read_bytes()))
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise D2TError(f"{folder} is missing or damaged: {error}") from error

    def files(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            self._index.save(scratch, show_progress=False)
            files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
        return files | {_TEXTS: json.dumps([self._texts, self._identities]).encode()}

    def __call__(self, source: Source, count: int) -> list[str]:
        """Best first. An input never gets its own text, nor that of one with the same words."""
        words = _words(source)
        scores = self._index.get_scores(words)
        scores[self._rows.get(_identity(words), [])] = -1
        least = np.partition(scores, -min(count, len(scores)))[-min(count, len(scores))]
        rows = np.flatnonzero(scores >= max(least, 0))
        best = rows[np.argsort(-scores[rows], kind="stable")][:count]
        return [self._texts[row] for row in best] or [""]
