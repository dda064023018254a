import struct
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data.builders import tfds
from d2tjax.data.datasets import Dataset

FEATURES = {
    "input_text": {
        "table": tfds.features.Sequence(
            {"column_header": np.str_, "row_number": np.int16, "content": np.str_}
        )
    },
    "kind": tfds.features.ClassLabel(names=["pub", "café"]),
    "stars": np.float32,
    "target_text": tfds.features.Text(),
}


def record(text):
    table = [{"column_header": "name", "row_number": 1, "content": "Zoë"}]
    return {"input_text": {"table": table}, "kind": "café", "stars": 4.1, "target_text": text}


def framed(content):
    """A TFRecord, which only TensorFlow could otherwise write."""

    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(content))
    return length + checksum(length) + content + checksum(content)


@pytest.fixture(params=["array_record", "tfrecord"])
def prepared(request, tmp_path, monkeypatch):
    def write(path, iterator):
        Path(path).write_bytes(b"".join(framed(content) for _, content in iterator))

    monkeypatch.setattr(tfds.core.file_adapters.TfRecordFileAdapter, "write_examples", write)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with tfds.core.registered.skip_registration():

        class Menus(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                features = tfds.features.FeaturesDict(FEATURES)
                return tfds.core.DatasetInfo(
                    builder=self, features=features, disable_shuffling=True
                )

            def _split_generators(self, dl_manager):
                splits = {"train": ["One.", "Two."], "validation": ["x"]}
                return {name: self._generate_examples(texts) for name, texts in splits.items()}

            def _generate_examples(self, texts):
                return enumerate(map(record, texts))

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Menus(data_dir=tmp_path, file_format=request.param).download_and_prepare(download_config=config)


def test_features_map_to_fields_and_rows_of_one_input_are_grouped(prepared):
    dataset = Dataset(Data(source="tfds:menus", target="target_text"))
    (example,) = dataset.split("train")
    assert example.source.cells == {"name": "Zoë", "kind": "café", "stars": "4.1"}
    assert example.references == ("One.", "Two.")
    assert (len(dataset.split("valid")), len(dataset.split("test"))) == (1, 0)
    with pytest.raises(D2TError, match=r"no column 'text'.*target_text"):
        Dataset(Data(source="tfds:menus")).split("train")
    with pytest.raises(D2TError, match="tfds:absent is not prepared"):
        Dataset(Data(source="tfds:absent")).split("train")
