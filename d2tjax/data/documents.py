"""Running text as an input: its opening, and its words."""

from collections.abc import Sequence

from d2tjax.config.schema import Data
from d2tjax.data.example import ANSWER, Example, Source
from d2tjax.data.tokenisers import ChineseWords, Words, has_unspaced
from d2tjax.data.uses import WORDS
from d2tjax.errors import D2TError
from d2tjax.messages import log

_TOKENISER = Words()


def text_of(source: Source) -> str:
    return "\n".join(record.value for record in source.records)


def words_in(text: str) -> list[str]:
    """As they are spelt, without punctuation."""
    if has_unspaced(text):
        return [word for word in ChineseWords().split(text) if word[0].isalnum()]
    return WORDS.findall(text)


def opening(text: str, tokens: int | None) -> str:
    if tokens is None or len(text) <= tokens // 2:
        return text
    words = _TOKENISER.split(text)
    return text if len(words) <= tokens else _TOKENISER.join(words[:tokens]).rstrip()


def shortened(examples: Sequence[Example], config: Data) -> list[Example]:
    """With each value and text cut as `data.cut_source` and `data.cut_target` ask."""
    result = [_shortened(example, config) for example in examples]
    pairs = zip(examples, result, strict=True)
    if cut := [old for old, new in pairs if old.source.records != new.source.records]:
        log.info(
            f"{len(cut):,} of {len(result):,} inputs are read only up to "
            f"data.cut_source={config.cut_source} tokens, first at {cut[0].place}"
        )
    return result


def _shortened(example: Example, config: Data) -> Example:
    source = example.source
    values = {record.value: opening(record.value, config.cut_source) for record in source.records}
    tags = [tag._replace(value=values.get(tag.value, tag.value)) for tag in source.tags]
    if any(tag.kind == ANSWER and tag.end > len(tag.value) for tag in tags):
        raise D2TError(f"{example.place}: the answer lies past data.cut_source={config.cut_source}")
    return example._replace(
        source=source._replace(
            records=tuple(record._replace(value=values[record.value]) for record in source.records),
            tags=tuple(tag for tag in tags if tag.start < len(tag.value)),
        ),
        references=tuple(opening(text, config.cut_target) for text in example.references),
    )
