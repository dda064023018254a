"""What is done to a raw example before it is encoded, in training and in generation alike."""

from collections.abc import Callable, Sequence

from d2tjax.config.resolve import stages_of
from d2tjax.config.schema import Config
from d2tjax.data.documents import shortened
from d2tjax.data.example import Example
from d2tjax.data.tagging import tagged
from d2tjax.runtime.seeing import seen

Derive = Callable[[Sequence[Example]], Sequence[Example]]


def deriver(config: Config) -> Derive:
    """It needs nothing that is learned, and changes nothing a second time."""
    data = config.data
    steps = {
        shortened: data.cut_source or data.cut_target,
        seen: any(stage.model.attention == "modality" for stage in stages_of(config)),
        tagged: data.tagger or "case" in data.tags,
    }

    def derive(examples: Sequence[Example]) -> Sequence[Example]:
        for step in filter(steps.get, steps):
            examples = step(examples, data)
        return examples

    return derive
