"""A source file and a target file, line by line. The source's suffix names its one field."""

from collections.abc import Iterator, Sequence

from etils import epath

from d2tjax.data.example import Example, Record, Source
from d2tjax.data.layouts.lines import side_by_side
from d2tjax.data.tokenisers import tidy


def read(paths: Sequence[epath.Path]) -> Iterator[Example]:
    field = paths[0].suffix.lstrip(".")
    for row, ((source, place), (target, _)) in enumerate(side_by_side(paths)):
        yield Example(Source((Record(field, tidy(source)),)), (tidy(target),), None, place, (row,))
