"""Any data set that TFDS has prepared, as rows of plain values."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import grain
import numpy as np

from d2tjax.data.builders import tfds
from d2tjax.data.tables import Row
from d2tjax.errors import D2TError
from d2tjax.storage import local_copy, locate

_SPLIT_NAMES = {
    "train": ("train",),
    "valid": ("validation", "valid", "dev"),
    "test": ("test", "test_all"),
}


def read_rows(name: str, split: str) -> list[Row]:
    """Empty for a split that the data set lacks. Nothing is downloaded or built."""
    folder = locate(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.registered.DatasetNotFoundError, ValueError) as error:
        raise D2TError(
            f"tfds:{name} is not prepared in {folder}; "
            f"run `tfds build {name}`, or set TFDS_DATA_DIR"
        ) from error
    builder = tfds.builder_from_directory(local_copy(builder.data_path))
    own = next((each for each in _SPLIT_NAMES[split] if each in builder.info.splits), None)
    return [
        Row(_plain(builder.info.features, record), f"tfds:{name} {own}, row {number}")
        for number, record in enumerate(_records(builder, own) if own else (), 1)
    ]


def _records(builder: Any, split: str) -> Iterator[Any]:
    if builder.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
        yield from builder.as_data_source(split)
        return
    for path in builder.info.splits[split].filepaths:
        records = grain.experimental.TFRecordIterDataset(str(path))
        yield from map(builder.info.features.deserialize_example_np, records)


def _plain(feature: Any, value: Any) -> Any:
    """TFDS holds a sequence of objects as an object of sequences, and a class as its number."""
    if isinstance(feature, tfds.features.Sequence):
        return [_plain(feature.feature, item) for item in _items(value)]
    if isinstance(value, Mapping):
        return {key: _plain(feature[key], inner) for key, inner in value.items()}
    if isinstance(feature, tfds.features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else None
    if np.ndim(value):
        return [_plain(feature, item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    # In its own type, a 32-bit number keeps its shortest spelling.
    value = np.asarray(value, feature.np_dtype)[()]
    return bool(value) if isinstance(value, np.bool_) else str(value)


def _items(value: Any) -> list[Any]:
    if not isinstance(value, Mapping):
        return list(value)
    columns = zip(*map(_items, value.values()), strict=True)
    return [dict(zip(value, item, strict=True)) for item in columns]
