"""Paths that may be local or in a bucket."""

import contextlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from d2tjax.errors import D2TError

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
PARTIAL_SUFFIX = ".partial"


def locate(path: PathLike) -> epath.Path:
    """An absolute path, or a bucket address as it is."""
    text = os.fspath(path)
    return epath.Path(text if "://" in text else os.path.abspath(os.path.expanduser(text)))


def cache_folder(name: str) -> epath.Path:
    """A folder for what can be built again: downloads, prepared data and compiled programs."""
    default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "d2tjax")
    return locate(os.environ.get("D2TJAX_CACHE") or default) / name


def describe(path: PathLike) -> str:
    """A path as messages name it."""
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def read_text(path: PathLike) -> str:
    """The text of a user's UTF-8 file, or of standard input for `-`."""
    try:
        content = sys.stdin.buffer.read() if path == STANDARD_INPUT else locate(path).read_bytes()
        return content.decode("utf-8-sig")
    except OSError as error:
        raise D2TError(f"cannot read {describe(path)}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise D2TError(
            f"{describe(path)}, line {line}: not UTF-8 text; save the file as UTF-8"
        ) from error


def write_whole(path: epath.Path, content: bytes | str) -> None:
    """Write a file so that a crash leaves the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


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
        if "://" in str(self._path):  # A bucket cannot append.
            write_whole(self._path, self._text)
        else:
            with self._path.open("a") as file:
                file.write(line)

    def keep_only(self, is_wanted: Callable[[dict[str, Any]], bool]) -> None:
        self._text = "".join(json.dumps(entry) + "\n" for entry in self.entries if is_wanted(entry))
        write_whole(self._path, self._text)
