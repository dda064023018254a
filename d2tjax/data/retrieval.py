"""The texts of the training inputs that are most like a given one, by BM25."""

import functools
import itertools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from etils import epath

from d2tjax.data.documents import text_of, words_in
from d2tjax.data.example import Example, Source, digest
from d2tjax.errors import D2TError
from d2tjax.storage import local_copy

_TEXTS = "texts.json"
_ROWS_OF_A_WORD, _QUERIES_AT_A_TIME = 10_000, 64


def _words(source: Source) -> list[str]:
    """Never none, which the library refuses."""
    return [word.casefold() for word in words_in(text_of(source))] or [" "]


def _identity(words: list[str]) -> str:
    return digest(sorted(words))[:16]


class Retriever:
    def __init__(self, index: Any, texts: list[str], identities: list[str]) -> None:
        self._index, self._texts, self._identities = index, texts, identities
        self._numbers = {identity: row for row, identity in enumerate(identities)}
        self._kinds = np.array([self._numbers[identity] for identity in identities])
        """Equal for the rows that have the same words."""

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

    def __call__(self, sources: Sequence[Source], count: int) -> list[list[str]]:
        """Best first. An input never gets its own text, nor that of one with the same words."""
        found = []
        for queries in itertools.batched(map(_words, sources), _QUERIES_AT_A_TIME, strict=False):
            for words, (rows, scores) in zip(queries, self._scores(queries), strict=True):
                best = self._best(rows, scores, count, _identity(words))
                found.append([self._texts[row] for row in best] or [""])
        return found

    def _scores(self, queries: Sequence[list[str]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, the rows that share a word with it, and their scores."""
        from scipy.sparse import csr_array

        ids = list(map(self._index.get_tokens_ids, queries))
        words, starts = np.int32(list(itertools.chain(*ids))), np.cumsum([0, *map(len, ids)])
        shape = len(queries), self._weights.shape[0]
        counts = csr_array((np.ones_like(words, np.float32), words, np.int32(starts)), shape)
        scores = counts @ self._weights
        for start, end in itertools.pairwise(scores.indptr):
            yield scores.indices[start:end], scores.data[start:end]

    @functools.cached_property
    def _weights(self) -> Any:
        """Words x rows. With a bound on each word's rows, a query's cost has one too."""
        from scipy.sparse import csr_array

        own = self._index.scores
        shape = len(own["indptr"]) - 1, own["num_docs"]
        weights = csr_array((own["data"], own["indices"], own["indptr"]), shape, copy=True)
        for word in np.flatnonzero(np.diff(weights.indptr) > _ROWS_OF_A_WORD):
            values = weights.data[weights.indptr[word] : weights.indptr[word + 1]]
            values[np.argsort(-values, kind="stable")[_ROWS_OF_A_WORD:]] = 0
        weights.eliminate_zeros()
        return weights

    def _best(self, rows: np.ndarray, scores: np.ndarray, count: int, identity: str) -> list[int]:
        """Ties go to the earlier row, also among those that share no word."""
        is_other = self._kinds[rows] != (own := self._numbers.get(identity, -1))
        rows, scores = rows[is_other], scores[is_other]
        if len(rows) > count:
            leads = scores >= np.sort(scores)[-count]
            rows, scores = rows[leads], scores[leads]
        best: list[int] = rows[np.lexsort((rows, -scores))[:count]].tolist()
        rest = (row for row, kind in enumerate(self._kinds) if kind != own and row not in best)
        return best + list(itertools.islice(rest, count - len(best)))
