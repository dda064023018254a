"""Paths that may be local or in a bucket."""

import os
import sys
import uuid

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
