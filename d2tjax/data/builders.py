"""The corpora as TFDS data sets in ArrayRecord files, read through Grain. Needs no TensorFlow."""

import contextlib
import io
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import grain
import numpy as np
import tensorflow_datasets as tfds
from etils import epath

from d2tjax.data.corpora import Corpus, find_raw_files, place_in
from d2tjax.data.example import Example, Record, Source, digest, group_by_input
from d2tjax.messages import log
from d2tjax.storage import cache_folder

# Otherwise TFDS may ask Google Cloud Storage about every data set that it opens.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


def _is_not_about_missing_variant(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith("Variant folder")


with tfds.core.registered.skip_registration():

    class CorpusBuilder(tfds.core.GeneratorBasedBuilder):
        """One record for each distinct input, with all its references, in the files' order."""

        VERSION = tfds.core.Version("1.1.0")

        def __init__(self, corpus: Corpus) -> None:
            self.name, self._corpus, self._raw = corpus.name, corpus, find_raw_files(corpus)
            # The folder is named after the raw files, so changed files are never served stale.
            folder = cache_folder("datasets") / digest(self._raw.checksums)[:16]
            # TFDS warns of a data set that is yet to be built, as if it were damaged.
            logging.getLogger("absl").addFilter(_is_not_about_missing_variant)
            super().__init__(data_dir=folder, file_format="array_record")

        def _info(self) -> tfds.core.DatasetInfo:
            text, sequence = tfds.features.Text, tfds.features.Sequence
            features = {
                "records": sequence({"field": text(), "value": text()}),
                "context": sequence({"field": text(), "value": text()}),
                "references": sequence(text()),
                "rows": sequence(np.int64),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                description=self._corpus.description,
                features=tfds.features.FeaturesDict(features),
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {
                split: self._generate_examples(group_by_input(self._corpus.read(paths)))
                for split, paths in self._raw.paths.items()
            }

        def _generate_examples(self, examples: Sequence[Example]) -> Iterator[tuple[int, Any]]:
            for index, example in enumerate(examples):
                yield (
                    index,
                    {
                        "records": [record._asdict() for record in example.source.records],
                        "context": [record._asdict() for record in example.source.context],
                        "references": list(example.references),
                        "rows": list(example.rows),
                    },
                )


class PreparedCorpus:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._builder = corpus, CorpusBuilder(corpus)
        if not self._builder.is_prepared():
            log.info(f"preparing {corpus.name} in {self.folder}")
            # TFDS reports on standard output, which is kept for results.
            with contextlib.redirect_stdout(io.StringIO()):
                self._builder.download_and_prepare(
                    download_dir=cache_folder("downloads"),
                    download_config=tfds.download.DownloadConfig(try_download_gcs=False),
                )
        self.splits = list(self._builder.info.splits)

    @property
    def folder(self) -> epath.Path:
        return self._builder.data_path

    def read(self, split: str) -> list[Example]:
        def to_records(columns: dict[str, Any]) -> tuple[Record, ...]:
            return tuple(map(Record, *(map(bytes.decode, columns[key]) for key in Record._fields)))

        def to_example(record: dict[str, Any]) -> Example:
            rows = tuple(map(int, record["rows"]))
            return Example(
                Source(to_records(record["records"]), context=to_records(record["context"])),
                tuple(map(bytes.decode, record["references"])),
                place=place_in(self._corpus, split, rows),
                rows=rows,
            )

        dataset = grain.MapDataset.source(self._builder.as_data_source(split)).map(to_example)
        return list(
            dataset.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        )
