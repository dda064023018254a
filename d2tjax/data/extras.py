"""What a model reads besides its records: tags, a second text or an image."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from d2tjax.data.batch import SourceBatch
from d2tjax.data.images import ImageShape


class Extras(NamedTuple):
    is_closed: bool = False
    """Whether `END` follows the source, for a pointer to stop at."""
    tags: tuple[tuple[str, ...], ...] = ()
    """Each kind, and then its labels."""
    second: Literal["", "knowledge", "template"] = ""
    second_tokens: int = 0
    image: ImageShape | None = None

    @classmethod
    def from_json(cls, saved: list[Any]) -> Self:
        own = cls(*as_tuples(saved))
        return own._replace(image=own.image and ImageShape(*own.image))

    def blank_source(self) -> SourceBatch:
        """One row of padding."""
        return SourceBatch.of_text(np.zeros((1, 1), np.int32))._replace(
            tags=np.zeros((1, 1, len(self.tags)), np.int32) if self.tags else None,
            second=np.zeros((1, self.second_tokens), np.int32) if self.second else None,
            image=self.image and self.image.blank(1),
        )


NO_EXTRAS = Extras()


def as_tuples(saved: Any) -> Any:
    return tuple(map(as_tuples, saved)) if isinstance(saved, list | tuple) else saved
