"""The terms of a document: named entities, TextRank's keywords and those of a lexicon."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Float

from d2tjax.config.schema import Data
from d2tjax.data.cells import TRIPLE, cell_text
from d2tjax.data.documents import text_of, words_in
from d2tjax.data.example import Example, Source
from d2tjax.data.lazy import spread
from d2tjax.data.sources import file_rows
from d2tjax.data.tagging import ENTITY
from d2tjax.data.tokenisers import UNSPACED
from d2tjax.data.uses import WORDS
from d2tjax.errors import D2TError

_DOCUMENTS_READ, _WORDS_KEPT, _TOPICS, _PASSES = 5_000, 5_000, 16, 8
_WINDOW, _COMMON_SHARE, _SHORTEST = 3, 0.6, 2
_TERM = "term"
_UNITS = regex.compile(f"{WORDS.pattern}|{UNSPACED}", regex.V1)

Lexicon = tuple[tuple[str, ...], ...]
"""Each term, and then those that a knowledge graph links it to."""


class Knowledge(NamedTuple):
    """What extraction learns from the training split."""

    methods: tuple[str, ...]
    most: int
    lexicon: Lexicon
    common: tuple[str, ...]
    """The words that are never keywords."""
    words: tuple[str, ...]
    topics: tuple[tuple[float, ...], ...]
    """The chance of each topic, given each word."""


def read_lexicon(config: Data) -> Lexicon:
    """From a table with the column `term`, or with subjects and objects."""
    links: dict[str, dict[str, None]] = defaultdict(dict)
    subject, _, other = TRIPLE
    for row in (
        file_rows(config.lexicon, (_TERM, *TRIPLE), config.encoding) if config.lexicon else ()
    ):
        cells = {str(name).strip().casefold(): cell for name, cell in row.cells.items()}
        if _TERM not in cells and not cells.keys() >= {subject, other}:
            raise D2TError(
                f"{row.place}: a lexicon needs the column {_TERM}, or {subject} and {other}"
            )
        term, head, tail = (cell_text(cells.get(n), n, row.place) for n in (_TERM, subject, other))
        for name in filter(None, (term, head, tail)):
            links[name] |= {tail: None} if name == head and tail else {}
    if config.lexicon and not links:
        raise D2TError(f"data.lexicon: {config.lexicon} has no terms")
    return tuple((term, *linked) for term, linked in links.items())


def learn_knowledge(examples: Sequence[Example], config: Data) -> Knowledge:
    from scipy.sparse import csr_array
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    documents = [_folded(text_of(each.source)) for each in spread(examples, _DOCUMENTS_READ)]
    spread_of = Counter(word for words in documents for word in dict.fromkeys(words))
    common = ENGLISH_STOP_WORDS | {
        w for w, n in spread_of.items() if n > _COMMON_SHARE * len(documents)
    }
    numbers = {word: number for number, (word, _) in enumerate(spread_of.most_common(_WORDS_KEPT))}
    places = [(at, numbers[w]) for at, words in enumerate(documents) for w in words if w in numbers]
    topics = np.zeros((0, _TOPICS))
    if places:
        counts = csr_array((np.ones(len(places)), np.array(places, np.int32).T))
        model = LatentDirichletAllocation(_TOPICS, max_iter=_PASSES, random_state=0).fit(counts)
        topics = (model.components_ / model.components_.sum(0)).T
    return Knowledge(
        *(
            config.extract,
            config.terms,
            read_lexicon(config),
            tuple(sorted(common)),
            tuple(numbers),
        ),
        tuple(map(tuple, topics.round(3).tolist())),
    )


def _folded(text: str) -> list[str]:
    return [word.casefold() for word in words_in(text)]


def _units(text: str) -> tuple[str, ...]:
    """A term is found however Chinese words would be cut."""
    return tuple(_UNITS.findall(text.casefold()))


class Extractor:
    def __init__(self, learned: Knowledge) -> None:
        self._methods, self._most = learned.methods, learned.most
        self._common = frozenset(learned.common)
        self._topics = dict(zip(learned.words, np.array(learned.topics), strict=True))
        self._lexicon = {_units(entry[0]): entry for entry in learned.lexicon}
        self._lengths = sorted(set(map(len, self._lexicon)) - {0}, reverse=True)

    def __call__(self, source: Source) -> list[str]:
        """The best terms, best first: by their own weight, times their likeness in topic."""
        text = text_of(source)
        weights = dict.fromkeys(self._from_lexicon(text), 1.0)
        if "entities" in self._methods:
            weights |= {tag.text: 1.0 for tag in source.tags if tag.kind == ENTITY}
        if "keywords" in self._methods:
            named = set(itertools.chain.from_iterable(map(_folded, weights)))
            weights |= {k: w for k, w in self.keywords(text).items() if k.casefold() not in named}
        own = self._topics_of(text)
        # Rounded, so that the order of equals is the same on every machine.
        merit = {term: round(w * self._likeness(term, own), 6) for term, w in weights.items()}
        return sorted(merit, key=merit.__getitem__, reverse=True)[: self._most]

    def keywords(self, text: str) -> dict[str, float]:
        """TextRank (Mihalcea and Tarau 2004), with 1 for the best."""
        import networkx

        spellings: dict[str, str] = {}
        words = []
        for word in words_in(text):
            if len(word) >= _SHORTEST and word.casefold() not in self._common:
                words.append(spellings.setdefault(word.casefold(), word))
        graph = networkx.Graph()
        graph.add_nodes_from(words)
        for gap in range(1, _WINDOW):
            graph.add_edges_from(zip(words, words[gap:], strict=False))
        ranks = networkx.pagerank(graph)
        best = max(ranks.values(), default=1.0)
        return {word: rank / best for word, rank in ranks.items()}

    def _from_lexicon(self, text: str) -> Iterator[str]:
        """The longest term at each place, with those that it is linked to."""
        units, at = _units(text) if self._lexicon else (), 0
        while at < len(units):
            stretches = (units[at : at + length] for length in self._lengths)
            found = next(filter(self._lexicon.__contains__, stretches), ())
            yield from self._lexicon[found] if found else ()
            at += len(found) or 1

    def _topics_of(self, text: str) -> Float[np.ndarray, " topics"] | None:
        known = [self._topics[word] for word in _folded(text) if word in self._topics]
        return (total := np.sum(known, 0)) / np.linalg.norm(total) if known else None

    def _likeness(self, term: str, document: Float[np.ndarray, " topics"] | None) -> float:
        """A term that the topic model has not seen takes on its document's topics."""
        own = self._topics_of(term)
        return 1.0 if own is None or document is None else float(own @ document)
