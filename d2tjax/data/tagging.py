"""Tags that are derived: letter case, and a tagger's parts of speech and named entities."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from d2tjax.config.schema import Data
from d2tjax.data.example import Example, Tag
from d2tjax.data.tags import case_tags
from d2tjax.errors import D2TError

JIEBA, ENTITY = "jieba", "entity"
# Its flags for people, places, organisations and other proper nouns start with these.
_JIEBA_NAMES = ("nr", "ns", "nt", "nz")


def tagged(examples: Sequence[Example], config: Data) -> list[Example]:
    values = list(dict.fromkeys(r.value for each in examples for r in each.source.records))
    tags = {value: list(case_tags(value) if "case" in config.tags else ()) for value in values}
    if config.tagger:
        found = (
            map(_by_jieba, values) if config.tagger == JIEBA else _by_spacy(config.tagger, values)
        )
        for value, own in zip(values, found, strict=True):
            tags[value] += own

    def with_tags(example: Example) -> Example:
        source = example.source
        new = (tag for record in source.records for tag in tags[record.value])
        return example._replace(
            source=source._replace(tags=(*dict.fromkeys((*source.tags, *new)),))
        )

    return list(map(with_tags, examples))


def _by_jieba(value: str) -> Iterator[Tag]:
    import rjieba

    end = 0
    for word, flag in rjieba.tag(value):
        start, end = end, end + len(word)
        yield Tag("pos", flag, start, end, value)
        if flag.startswith(_JIEBA_NAMES):
            yield Tag(ENTITY, flag[:2], start, end, value)


def _by_spacy(name: str, values: list[str]) -> Iterator[Iterable[Tag]]:
    for value, parsed in zip(values, _pipeline(name).pipe(values), strict=True):
        words = [Tag("pos", w.tag_ or w.pos_, w.idx, w.idx + len(w), value) for w in parsed]
        yield words + [Tag(ENTITY, e.label_, e.start_char, e.end_char, value) for e in parsed.ents]


@functools.cache
def _pipeline(name: str) -> Any:
    try:
        import spacy
    except ImportError as error:
        raise D2TError(
            f"data.tagger={name} needs the extra tagger: pip install '.[tagger]'"
        ) from error
    try:
        return spacy.load(name, exclude=["parser", "lemmatizer"])
    except OSError as error:
        raise D2TError(
            f"data.tagger={name} is neither {JIEBA}, nor a spaCy pipeline that is installed or in "
            f"that folder; try: python -m spacy download {name}"
        ) from error
