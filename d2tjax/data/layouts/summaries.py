"""The layouts of corpora in which a text is summed up by a shorter one."""

import gzip
import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from d2tjax.data.cells import cell_text, references
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.layouts.lines import expecting, lines_of, side_by_side
from d2tjax.data.sources import file_rows
from d2tjax.errors import D2TError
from d2tjax.storage import read_text, reading

_ENDINGS = tuple(".!?'`\"’”)")
_LEAST_RELEVANCE = 3
_LCSTS_PARTS = re.compile(r"<(human_label|summary|short_text)>(.*?)</\1>", re.DOTALL)


def _example(field: str, value: Any, texts: Any, place: str, **parts: Any) -> Example:
    source = Source((Record(field, cell_text(value, field, place)),), **parts)
    return Example(source, references(texts, "summary", place))


def read_lines(paths: Sequence[epath.Path], field: str = "article") -> Iterator[Example]:
    for (value, place), (text, _) in side_by_side(paths):
        yield _example(field, value, text, place)


def read_stories(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """From their files, or from a list of their addresses. A few have no article, and are none."""
    for path in paths if paths[0].suffix == ".story" else _listed_stories(paths[0]):
        article, *highlights = (" ".join(p.split()) for p in read_text(path).split("@highlight"))
        if not highlights:
            raise D2TError(f"{path}: not a story (it has no @highlight)")
        if article:
            text = " ".join(own if own.endswith(_ENDINGS) else f"{own} ." for own in highlights)
            yield _example("article", article, text, str(path))._replace(id=path.stem)


def _listed_stories(addresses: epath.Path) -> Iterator[epath.Path]:
    for address, place in lines_of(addresses):
        name = f"stories/{hashlib.sha1(address.encode()).hexdigest()}.story"
        paths = (addresses.parent.parent / site / name for site in ("cnn", "dailymail"))
        if (path := next((each for each in paths if each.exists()), None)) is None:
            raise D2TError(f"{place}: neither cnn nor dailymail has {name}")
        yield path


def read_lcsts(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """It is no XML: its attributes lack quotes, and its texts escapes."""
    lines: list[str] = []
    for line, place in lines_of(paths[0]):
        lines.append(line)
        if line.strip() == "</doc>":
            parts, lines = dict(_LCSTS_PARTS.findall(" ".join(lines))), []
            with expecting("a post of LCSTS", place):
                if int(parts.get("human_label", _LEAST_RELEVANCE)) >= _LEAST_RELEVANCE:
                    yield _example("post", parts["short_text"], parts["summary"], place)
    if lines:
        raise D2TError(f"{paths[0]}: its last post has no </doc>")


def read_compressions(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """The official files hold JSON objects with empty lines between them."""
    if paths[0].suffix == ".txt":
        yield from read_lines(paths, "sentence")
        return
    for path in paths:
        with reading(path), path.open("rb") as file, gzip.open(file) as lines:
            groups = (own for is_gap, own in itertools.groupby(lines, bytes.isspace) if not is_gap)
            for number, group in enumerate(groups, 1):
                with expecting("a compression", place := f"{path}, object {number}"):
                    entry = json.loads(b"".join(group))
                    sentence, text = entry["graph"]["sentence"], entry["compression"]["text"]
                    yield _example("sentence", sentence, text, place)


def _columns(path: epath.Path, *names: str) -> Iterator[tuple[str, ...]]:
    """The cells of each row, and then its place."""
    for row in file_rows(path, names):
        with expecting(f"a table of {', '.join(names)}", row.place):
            yield *(cell_text(row.cells[name], name, row.place) for name in names), row.place


def read_news_titles(paths: Sequence[epath.Path]) -> Iterator[Example]:
    for article, title, place in _columns(paths[0], "context", "title"):
        yield _example("article", article, title, place)


def read_medical_titles(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """Each title once, and only where it is shorter than its question."""
    seen = set()
    for question, title, department, place in _columns(paths[0], "ask", "title", "department"):
        if 0 < len(title) < len(question) and title not in seen:
            seen.add(title)
            yield _example("question", question, title, place, knowledge=(department,))


def read_captions(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """A picture's longest caption is the input, and its others are the references."""
    for image, rows in itertools.groupby(_columns(paths[0], "image", "caption"), lambda r: r[0]):
        *shorter, (_, longest, place) = sorted(rows, key=lambda row: len(row[1]))
        texts = [caption for _, caption, _ in shorter]
        yield _example("caption", longest, texts, place, image=f"images/{image}")
