"""WebNLG (Gardent et al. 2017) and DART (Nan et al. 2021)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from xml.parsers import expat

from etils import epath

from d2tjax.data.cells import filled, references, triple_records
from d2tjax.data.example import Example, Source
from d2tjax.data.layouts.lines import expecting, objects_of
from d2tjax.errors import D2TError

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


def read_webnlg(paths: Sequence[epath.Path]) -> Iterator[Example]:
    """An example's id is its category, which tells the test set's unseen ones."""
    for path in paths:
        for place, category, texts in _entries(path):
            triples = [triple.split(" | ") for triple in texts["mtriple"]]
            yield _example(triples, texts["lex"], place)._replace(id=category)


def read_dart(paths: Sequence[epath.Path]) -> Iterator[Example]:
    for cells, place in objects_of(paths[0]):
        with expecting("a DART entry", place):
            texts = [each["text"] for each in cells["annotations"]]
            yield _example(cells["tripleset"], texts, place)


def _example(triples: Iterable[Sequence[str]], texts: list[str], place: str) -> Example:
    with expecting("a set of triples", place):
        worded = [
            (_worded(subject), _worded(_WORD_BREAK.sub(" ", predicate)).lower(), _worded(value))
            for subject, predicate, value in triples
        ]
    if not (records := filled(triple_records(worded), place)):
        raise D2TError(f"{place}: the entry has no triple")
    return Example(Source(records), references(texts, "text", place))


def _worded(name: str) -> str:
    """DBpedia joins a name's words with underscores, and quotes literals."""
    return name.strip().strip('"').replace("_", " ")


def _entries(path: epath.Path) -> list[tuple[str, str | None, dict[str, list[str]]]]:
    """By expat, because ElementTree does not say which line an element is on."""
    entries: list[tuple[str, str | None, dict[str, list[str]]]] = []
    pieces: list[str] = []
    parser = expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        pieces.clear()
        if tag == "entry":
            place = f"{path}, line {parser.CurrentLineNumber}"
            entries.append((place, attributes.get("category"), {"mtriple": [], "lex": []}))

    def end(tag: str) -> None:
        if entries and tag in entries[-1][2]:
            entries[-1][2][tag].append("".join(pieces))

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = pieces.append
    try:
        parser.Parse(path.read_bytes(), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise D2TError(f"{path}, line {error.lineno}: not valid XML ({reason})") from error
    return entries
