"""The features of an image, in a file of their own."""

import zipfile
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from d2tjax.data.batch import Image
from d2tjax.errors import D2TError
from d2tjax.storage import locate

SUFFIXES = (".npy", ".npz")


class ImageShape(NamedTuple):
    patches: int
    patch_size: int
    scene_size: int

    def __str__(self) -> str:
        return f"{self.patches} patches of {self.patch_size} and a scene of {self.scene_size}"

    def blank(self, rows: int) -> Image:
        return Image(*(np.zeros((rows, *axes), np.float32) for axes in (self[:2], self[2:])))


def unreadable(path: str, place: str, error: Exception) -> D2TError:
    reason = getattr(error, "strerror", None) or error
    return D2TError(f"{place}: cannot read the image {path}: {reason}")


def read_features(
    path: str, place: str = "the data"
) -> tuple[Float[np.ndarray, "L F"], Float[np.ndarray, " Q"]]:
    """The last axis of the patches is their features. With no scene, their mean stands in."""
    try:
        with locate(path).open("rb") as file:
            saved = np.load(file)
            arrays = {"patches": saved} if isinstance(saved, np.ndarray) else dict(saved)
        if "patches" not in arrays:
            raise ValueError("it has no array named patches")
        patches = np.atleast_2d(arrays["patches"]).astype(np.float32)
        patches = patches.reshape(-1, patches.shape[-1])
        scene = np.ravel(arrays.get("scene", patches.mean(0))).astype(np.float32)
        if not (np.isfinite(patches).all() and np.isfinite(scene).all()):
            raise ValueError("it has values that are not finite")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise unreadable(path, place, error) from error
    return patches, scene


def shape_of(path: str, place: str = "the data") -> ImageShape:
    patches, scene = read_features(path, place)
    return ImageShape(len(patches), patches.shape[1], len(scene))


def image_batch(paths: Sequence[str], rows: int, shape: ImageShape) -> Image:
    batch = shape.blank(rows)
    for row, path in enumerate(paths):
        batch.patches[row], batch.scene[row] = read_features(path)
    return batch
