"""The named corpora: their official files, and where this machine finds them."""

import hashlib
import os
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from etils import epath

from d2tjax.config.schema import Data
from d2tjax.data.example import Example, Record, Source, group_by_input
from d2tjax.data.files import read_file
from d2tjax.data.tokenisers import tidy
from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.storage import cache_folder, locate, read_text, write_whole

_DOWNLOAD_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Corpus:
    name: str
    description: str
    address: str
    """Each file's official address is this, then its name."""
    splits: dict[str, dict[str, str]]
    """For each split, the names of its files and their SHA-256."""
    read: Callable[[Sequence[epath.Path]], list[Example]]
    """A split's rows, from its files."""
    convention: str
    """How it is scored; see `metrics/conventions.py`."""


def _read_table(paths: Sequence[epath.Path]) -> list[Example]:
    return read_file(paths[0], Data(), targets=True)


def _read_parallel(paths: Sequence[epath.Path]) -> list[Example]:
    """A source file and a target file, line by line. The source's suffix names its one field."""
    sources, targets = (read_text(path).removesuffix("\n").split("\n") for path in paths)
    if len(sources) != len(targets):
        raise D2TError(f"{paths[0]} has {len(sources)} lines but {paths[1]} has {len(targets)}")
    field = paths[0].suffix.lstrip(".")
    examples = []
    for row, (source, target) in enumerate(
        zip(map(tidy, sources), map(tidy, targets), strict=True)
    ):
        if not source or not target:
            raise D2TError(f"{paths[bool(source)]}, line {row + 1}: the line is empty")
        examples.append(Example(Source((Record(field, source),)), (target,), rows=(row,)))
    return examples


def _multi30k(stem: str, english: str, german: str) -> dict[str, str]:
    name = f"data/task1/tok/{stem}.lc.norm.tok"
    return {f"{name}.en": english, f"{name}.de": german}


E2E = Corpus(
    "e2e",
    "The E2E NLG Challenge's restaurant records (Novikova, Dušek and Rieser 2017; CC BY-SA 4.0).",
    "https://github.com/tuetschek/e2e-dataset/raw/ab0d967dd5729ce455ef14ba9ffafc456a335264/",
    {
        "train": {
            "trainset.csv": "f27d48df45815288ab15619d47a79028c300fbb7f42e373668aba0b98c1d57c6"
        },
        "valid": {"devset.csv": "fc26b78cdb849c80545f513b223d1e051138b43882eeb79e3eb153e689c864f9"},
        "test": {
            "testset_w_refs.csv": "edc8db685e39bb9824d5bd70c18b1c9b0412d14b527aa960e2d1c8251ee15ccd"
        },
    },
    _read_table,
    "e2e",
)
E2E_CLEANED = Corpus(
    "e2e_cleaned",
    "E2E with its records corrected to match the texts (Dušek, Howcroft and Rieser 2019).",
    "https://github.com/tuetschek/e2e-cleaning/raw/164acdf986146d76f18893b3de9488725deda4c2/cleaned-data/",
    {
        "train": {
            "train-fixed.no-ol.csv": "12a4f59ec85ddd2586244aaf166f65d1b8cd468b6227e6620108baf118d5b325"
        },
        "valid": {
            "devel-fixed.no-ol.csv": "bb88df2565826a463f96e93a5ab69a8c6460de54f2e68179eb94f0019f430d4d"
        },
        "test": {
            "test-fixed.csv": "99b43c2769a09d62fc5d37dcffaa59d4092bcffdc611f226258681df61269b17"
        },
    },
    _read_table,
    "e2e",
)
MULTI30K = Corpus(
    "multi30k",
    "English captions and their German translations (Elliott et al. 2016; non-commercial use).",
    "https://github.com/multi30k/dataset/raw/a3d2e0d26b56f3846f66a952536ffed4e401d05a/",
    {
        "train": _multi30k(
            "train",
            "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
            "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
        ),
        "valid": _multi30k(
            "val",
            "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
            "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
        ),
        "test": _multi30k(
            "test_2016_flickr",
            "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
            "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4",
        ),
    },
    _read_parallel,
    "tokenised",
)
TOTTO = Corpus(
    "totto",
    "The official sample of ToTTo, for checking scores (Parikh et al. 2020; CC BY-SA 3.0).",
    "https://github.com/google-research/language/raw/865fae65f63ef7e6b2989d4ff8b47f61750415a8/language/totto/sample/",
    {
        "train": {
            "train_sample.jsonl": "0a90f186920f83995babe30ee5b78e7e66ae7fcad9c0960c1ebf2979811d7195"
        },
        "valid": {
            "dev_sample.jsonl": "ec3d8e720b89a3f01419e8386df9738071357e088ba169db4a58323daa78e629"
        },
    },
    _read_table,
    "totto",
)
CORPORA = {corpus.name: corpus for corpus in (E2E, E2E_CLEANED, MULTI30K, TOTTO)}


@dataclass(frozen=True)
class RawFiles:
    paths: dict[str, list[epath.Path]]
    """For each split that was found."""
    checksums: dict[str, str]


def find_raw_files(corpus: Corpus) -> RawFiles:
    """The files in `$D2TJAX_CORPORA/<corpus>/` if it holds any, else downloaded ones."""
    official = {name: sha for files in corpus.splits.values() for name, sha in files.items()}
    root = os.environ.get("D2TJAX_CORPORA")
    folder = locate(root) / corpus.name if root else None
    if folder is None or not any((folder / name).exists() for name in official):
        folder = cache_folder("downloads") / corpus.name
        for name, checksum in official.items():
            if not (folder / name).exists():
                write_whole(folder / name, _download(corpus, name, checksum))

    paths, checksums = {}, {}
    for split, names in corpus.splits.items():
        if missing := [name for name in names if not (folder / name).exists()]:
            log.warning(f"{corpus.name} has no {split} split: {folder / missing[0]} is missing")
            continue
        paths[split] = [folder / name for name in names]
        for name in names:
            checksums[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
            if checksums[name] != official[name]:
                log.warning(f"{folder / name} is not the official file; scores are not comparable")
    return RawFiles(paths, checksums)


def read_split(corpus: Corpus, split: str) -> list[Example]:
    """Straight from the raw files: for one look at a small split, that is quicker than TFDS."""
    paths = find_raw_files(corpus).paths.get(split)
    examples = group_by_input(corpus.read(paths)) if paths else []
    return [each._replace(place=place_in(corpus, split, each.rows)) for each in examples]


def place_in(corpus: Corpus, split: str, rows: Sequence[int]) -> str:
    return f"{corpus.name} {split}, row {rows[0] + 1}"


def _download(corpus: Corpus, name: str, checksum: str) -> bytes:
    log.info(f"downloading {corpus.address}{name}")
    try:
        with urllib.request.urlopen(
            corpus.address + name, timeout=_DOWNLOAD_TIMEOUT_SECONDS
        ) as reply:
            content: bytes = reply.read()
        if hashlib.sha256(content).hexdigest() == checksum:
            return content
        reason = "its checksum is wrong"
    except OSError as error:
        reason = str(error)
    names = ", ".join(name for files in corpus.splits.values() for name in files)
    raise D2TError(
        f"cannot download {name} ({reason}); get {names} from {corpus.address} "
        f"and put them in $D2TJAX_CORPORA/{corpus.name}/"
    )
