"""Records that the data lacks, bred from those that it has, for a teacher to write texts for."""

import random
from collections.abc import Sequence

from d2tjax.data.example import Example, Record, Source

_MOST_VARIATIONS = 30_000
_TRIES_PER_INPUT = 8
_MOST_DROPPED = 0.4


def make_variations(examples: Sequence[Example], seed: int) -> list[Example]:
    """Each mixes the fields of two records, and leaves out some that only one of them has."""
    generator = random.Random(seed)
    seen = {example.source.key for example in examples}
    variations: list[Example] = []
    for _ in range(_TRIES_PER_INPUT * min(len(examples), _MOST_VARIATIONS)):
        first, second = map(_by_field, generator.choices(examples, k=2))
        # Records of two different kinds of table have no meaningful mixture.
        if 2 * len(first.keys() & second.keys()) < min(len(first), len(second)):
            continue
        dropped = generator.uniform(0, _MOST_DROPPED)
        records: list[Record] = []
        for field in first | second:
            choices = [parent[field] for parent in (first, second) if field in parent]
            if len(choices) == 2 or generator.random() >= dropped:
                records += generator.choice(choices)
        source = Source(tuple(records))
        if source.key not in seen:
            seen.add(source.key)
            variations.append(Example(source, place="a made record"))
        if len(variations) == _MOST_VARIATIONS:
            break
    return variations


def _by_field(example: Example) -> dict[str, list[Record]]:
    """The cells of a table with several rows are never parted."""
    fields: dict[str, list[Record]] = {}
    for record in example.source.records:
        fields.setdefault("" if record.entity else record.field, []).append(record)
    return fields
