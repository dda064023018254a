"""This very code, and the versions of what it needs, for a machine that has neither."""

import io
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

REQUIREMENTS = "requirements.txt"


def requirements() -> str:
    lines = []
    for each in map(Requirement, metadata.requires("d2tjax") or ()):
        if each.marker is None or each.marker.evaluate({"extra": "gcs"}):
            extras = ",".join(sorted(each.extras | ({"tpu"} if each.name == "jax" else set())))
            name = f"{each.name}[{extras}]" if extras else each.name
            lines.append(f"{name}=={metadata.version(each.name)}\n")
    return "".join(lines)


def code() -> dict[str, bytes]:
    """By path. The package is plain files, so the folder that holds these can run it."""
    package = Path(__file__).parents[1]
    paths = (each for each in package.rglob("*") if each.is_file() and each.suffix != ".pyc")
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
    return files | {REQUIREMENTS: requirements().encode()}


def archive() -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, data in code().items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()
