"""Meaning representations: E2E's `name[Aroma], food[Thai]`, and `inform(name=Aroma)&bye()`."""

import functools
import re

from d2tjax.data.example import Record

_SLOT = re.compile(r"([^\[\],]+)\[([^\[\]]*)\]")
_SLOTS = re.compile(rf"{_SLOT.pattern}(?:\s*,{_SLOT.pattern})*")

_ARGUMENT = re.compile(r"""([^=,;()'"]+)(?:=\s*(?:"([^"]*)"|'([^']*)'|([^,;()]*)))?""")
_ACT = re.compile(rf"\s*(\??\w+)\(((?:{_ARGUMENT.pattern}(?:\s*[,;]{_ARGUMENT.pattern})*)?)\s*\)")
_ACTS = re.compile(rf"{_ACT.pattern}(?:\s*&{_ACT.pattern})*")
NO_SLOT, NO_VALUE = "-", "?"


@functools.lru_cache(maxsize=1 << 14)
def parse_mr(text: str) -> tuple[Record, ...] | None:
    """Its records, each with its act as its group, or None if the text has another form."""
    if _SLOTS.fullmatch(text):
        return tuple(Record(field.strip(), value.strip()) for field, value in _SLOT.findall(text))
    if not _ACTS.fullmatch(text):
        return None
    return tuple(
        Record(slot.strip(), "".join(spellings).strip() or NO_VALUE, group=act)
        for act, arguments, *_ in _ACT.findall(text)
        for slot, *spellings in _ARGUMENT.findall(arguments) or [[NO_SLOT]]
    )
