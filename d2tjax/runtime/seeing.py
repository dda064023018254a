"""Pictures become features, once: they are kept in the cache, under a hash of the picture."""

import functools
import hashlib
import io
import itertools
from collections.abc import Sequence

import numpy as np

from d2tjax.config.schema import Data
from d2tjax.data.example import Example, digest
from d2tjax.data.images import SUFFIXES, unreadable
from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.pretrained.files import ModelFiles
from d2tjax.pretrained.resnet import ResNet, pixels
from d2tjax.storage import cache_folder, is_bucket, locate, write_whole

_PICTURES_AT_A_TIME = 8


@functools.lru_cache(maxsize=1)
def _network(name: str) -> ResNet:
    return ResNet(ModelFiles(name, "data.vision"))


def seen(examples: Sequence[Example], config: Data) -> list[Example]:
    """Each with the whole path of its image's features."""
    folder = cache_folder("images") / digest([config.vision, config.image_size])[:16]
    result, unseen = [], {}
    for example in examples:
        if not (image := example.source.image):
            raise D2TError(f"{example.place}: it has no image; data.image names the column")
        path = str(locate(image if is_bucket(image) else locate(example.folder) / image))
        if not path.lower().endswith(SUFFIXES):
            own = folder / f"{hashlib.sha256(_content(path, example.place)).hexdigest()}.npz"
            if not own.exists():
                unseen[own] = path, example.place
            path = str(own)
        result.append(example._replace(source=example.source._replace(image=path)))

    if len(unseen) > _PICTURES_AT_A_TIME:
        log.info(f"{config.vision}: reading {len(unseen):,} pictures")
    waiting, rows = iter(unseen), _PICTURES_AT_A_TIME if len(unseen) > 1 else 1
    while part := list(itertools.islice(waiting, rows)):
        pictures = [_pixels(*unseen[own], config.image_size) for own in part]
        found = _network(config.vision)(np.resize(pictures, (rows, *pictures[0].shape)))
        for own, patches, scene in zip(part, *found, strict=False):
            np.savez(content := io.BytesIO(), patches=np.float16(patches), scene=np.float16(scene))
            write_whole(own, content.getvalue())
    return result


def _content(path: str, place: str) -> bytes:
    try:
        return locate(path).read_bytes()
    except OSError as error:
        raise unreadable(path, place, error) from error


def _pixels(path: str, place: str, size: int) -> np.ndarray:
    from PIL import Image, UnidentifiedImageError

    try:
        return pixels(io.BytesIO(_content(path, place)), size)
    except UnidentifiedImageError as error:
        raise unreadable(path, place, ValueError("it is no picture of a known format")) from error
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise unreadable(path, place, error) from error
