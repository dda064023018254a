"""Paths that may be local or in a bucket."""

import contextlib
import functools
import importlib.util
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from etils import epath

from d2tjax.errors import D2TError

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
PARTIAL_SUFFIX = ".partial"
JOBS, INPUTS = "jobs", "inputs"
"""The folders that launching adds to a run."""


def is_bucket(path: PathLike) -> bool:
    return "://" in os.fspath(path)


@functools.cache
def _prepare_buckets() -> None:
    """gcsfs would keep its listings, and so miss what other hosts write."""
    if not importlib.util.find_spec("gcsfs"):
        raise D2TError("gs:// paths need the extra gcs: pip install '.[gcs]'")
    from fsspec.config import conf

    for protocol in ("gs", "gcs"):
        conf.setdefault(protocol, {}).setdefault("use_listings_cache", False)


def locate(path: PathLike) -> epath.Path:
    """An absolute path, or a bucket address as it is."""
    text = os.fspath(path)
    if text.startswith("gs://"):
        _prepare_buckets()
    return epath.Path(text if is_bucket(text) else os.path.abspath(os.path.expanduser(text)))


def cache_folder(name: str) -> epath.Path:
    """A folder for what can be built again: downloads, prepared data and compiled programs."""
    return locate(os.environ.get("D2TJAX_CACHE") or _usual_cache()) / name


def local_copy(folder: epath.Path) -> epath.Path:
    """A folder whose content never changes, on this machine's disk."""
    if not is_bucket(folder):
        return folder
    copy = locate(_usual_cache()) / "copies" / str(folder).partition("://")[2]
    if not (copy / "complete").exists():
        copy_tree(folder, copy)
        write_whole(copy / "complete", "")
    return copy


def _usual_cache() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "d2tjax")


def describe(path: PathLike) -> str:
    """A path as messages name it."""
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise D2TError(f"cannot read {describe(path)}: {error.strerror or error}") from error


def _decode(content: bytes, path: PathLike, first_line: int = 1) -> str:
    try:
        return content.decode("utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = first_line + content.count(b"\n", 0, error.start)
        raise D2TError(
            f"{describe(path)}, line {line}: not UTF-8 text; save the file as UTF-8"
        ) from error


def read_lines(path: epath.Path) -> Iterator[str]:
    """The lines of a UTF-8 file with their endings, one in memory at a time."""
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            yield _decode(line, path, number)


def read_text(path: PathLike) -> str:
    """The text of a user's UTF-8 file, or of standard input for `-`."""
    with reading(path):
        content = sys.stdin.buffer.read() if path == STANDARD_INPUT else locate(path).read_bytes()
    return _decode(content, path)


def write_whole(path: epath.Path, content: bytes | str) -> None:
    """Write a file so that a crash leaves the old content or the new, never a part."""
    content = content.encode() if isinstance(content, str) else content
    if is_bucket(path):  # An object appears only when it is whole.
        path.write_bytes(content)
        return
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: epath.Path) -> Iterator[IO[bytes]]:
    """A local file that takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def append(path: epath.Path, content: bytes) -> None:
    """For a file with one writer. A bucket cannot append, so there it is written anew."""
    if is_bucket(path):
        write_whole(path, (path.read_bytes() if path.exists() else b"") + content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        file.write(content)


def copy_tree(source: epath.Path, target: epath.Path) -> None:
    """A file or a folder, to or from a bucket."""
    if source.is_dir():
        # A bucket may hold an empty object that stands for the folder itself.
        for path in (each for each in source.iterdir() if each != source):
            copy_tree(path, target / path.name)
        return
    if not is_bucket(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as old, target.open("wb") as new:
        shutil.copyfileobj(old, new)


class Ledger:
    """A file of JSON lines that only grows. A line that a kill tore is passed over."""

    def __init__(self, path: epath.Path) -> None:
        self._path = path
        self._text = path.read_text("utf-8") if path.exists() else ""

    @property
    def entries(self) -> list[dict[str, Any]]:
        entries = []
        for line in self._text.splitlines():
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def add(self, entry: Mapping[str, Any]) -> None:
        is_torn = self._text[-1:] not in ("", "\n")
        line = "\n" * is_torn + json.dumps(entry) + "\n"
        self._text += line
        append(self._path, line.encode())

    def keep_only(self, is_wanted: Callable[[dict[str, Any]], bool]) -> None:
        self._text = "".join(json.dumps(entry) + "\n" for entry in self.entries if is_wanted(entry))
        write_whole(self._path, self._text)
