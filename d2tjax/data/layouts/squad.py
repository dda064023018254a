"""SQuAD for question generation: the sentence that holds an answer, and the question."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from d2tjax.data.cells import cell_text
from d2tjax.data.example import ANSWER, Example, Record, Source, Tag
from d2tjax.data.layouts.lines import expecting, side_by_side
from d2tjax.errors import D2TError
from d2tjax.storage import read_text

REBUILT = "dev-v1.1.rebuilt.json"
"""It goes with the sentences of Du, Shao and Cardie (2017), which are in lower case."""
_TOKENS = re.compile(r"\w+(?=n't)|n't|'s\b|(?:\w\.){2,}|\w+(?:(?:-|(?<=\d)[.,:](?=\d))\w+)*|\S")
# Not after an initial or a short abbreviation, such as `Dr.`.
_BETWEEN_SENTENCES = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?][\"”)]?\s+(?=[\"“(]?[A-Z])")
_TREEBANK = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "``": '"', "''": '"', "`": "'"}


def read(paths: Sequence[epath.Path]) -> Iterator[Example]:
    return _read_articles(paths[0]) if paths[0].suffix == ".json" else _read_sentences(paths)


def _example(parts: Sequence[Sequence[str]], question: Sequence[str]) -> Example:
    """From the tokens before the answer, in it and after it."""
    before, answer, _ = (" ".join(part) for part in parts)
    sentence, start = " ".join(itertools.chain(*parts)), len(before) + bool(before)
    tag = Tag(ANSWER, "", start, start + len(answer), sentence)
    return Example(Source((Record("sentence", sentence),), tags=(tag,)), (" ".join(question),))


def _read_sentences(paths: Sequence[epath.Path]) -> Iterator[Example]:
    for lines in side_by_side(paths):
        words, tags, question = ([_TREEBANK.get(w, w) for w in line.split()] for line, _ in lines)
        if len(tags) != len(words) or "B" not in tags:
            raise D2TError(f"{lines[1][1]}: expected {len(words)} tags, with a B among them")
        start, end = tags.index("B"), tags.index("B") + 1 + tags.count("I")
        yield _example((words[:start], words[start:end], words[end:]), question)


def _read_articles(path: epath.Path) -> Iterator[Example]:
    with expecting("SQuAD", str(path)):
        for article in json.loads(read_text(path))["data"]:
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    example = _asked(paragraph["context"], asked, path)
                    yield example._replace(id=article["title"])


def _asked(context: str, asked: dict[str, Any], path: epath.Path) -> Example:
    place, answer = f"{path}, question {asked['id']}", asked["answers"][0]
    start, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
    if context[start:end] != answer["text"]:
        raise D2TError(f"{place}: the answer {answer['text']!r} is not at its place in the passage")

    def tokens(text: str) -> list[str]:
        text = cell_text(text, "the text", place)
        return _TOKENS.findall(text.lower() if path.name == REBUILT else text)

    cuts = [0, *(gap.end() for gap in _BETWEEN_SENTENCES.finditer(context)), len(context)]
    first, last = max(at for at in cuts if at <= start), min(at for at in cuts if at >= end)
    parts = context[first:start], context[start:end], context[end:last]
    return _example(list(map(tokens, parts)), tokens(asked["question"]))
