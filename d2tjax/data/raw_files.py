"""Where this machine finds a corpus's official files, and whether they are the official ones."""

import fnmatch
import hashlib
import io
import os
import urllib.request
import zipfile
from dataclasses import dataclass

from etils import epath

from d2tjax.data.corpus import Corpus, Layout
from d2tjax.errors import D2TError
from d2tjax.messages import log
from d2tjax.storage import cache_folder, locate, write_whole

_DOWNLOAD_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class RawFiles:
    paths: dict[str, list[epath.Path]]
    """For each split that was found."""
    checksums: dict[str, str]


def find_raw_files(corpus: Corpus) -> RawFiles:
    """The files in `$D2TJAX_CORPORA/<corpus>/` if it holds any, else downloaded ones."""
    root = os.environ.get("D2TJAX_CORPORA")
    for layout in (corpus.other_layout, corpus.splits) if root else ():
        folder = locate(root or "") / corpus.name
        if any(_matching(folder, name) for name in _files(layout)):
            return _checked(corpus, layout, folder)
    folder = cache_folder("downloads") / corpus.name
    _download(corpus, folder)
    return _checked(corpus, corpus.splits, folder)


def _files(layout: Layout) -> dict[str, str | None]:
    return {name: checksum for files in layout.values() for name, checksum in files.items()}


def _matching(folder: epath.Path, name: str) -> list[epath.Path]:
    if "*" in name:
        return sorted(folder.glob(name), key=str)
    return [folder / name] if (folder / name).exists() else []


def _checked(corpus: Corpus, layout: Layout, folder: epath.Path) -> RawFiles:
    paths, checksums = {}, {}
    for split, official in layout.items():
        found = {name: _matching(folder, name) for name in official}
        if missing := [name for name in found if not found[name]]:
            log.warning(f"{corpus.name} has no {split} split: {folder / missing[0]} is missing")
            continue
        paths[split] = [path for each in found.values() for path in each]
        for name in found:
            checksums[name] = _checksum(found[name])
            if official[name] not in (None, checksums[name]):
                log.warning(f"{folder / name} is not the official file; scores are not comparable")
    return RawFiles(paths, checksums)


def _checksum(paths: list[epath.Path]) -> str:
    content = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                content.update(chunk)
    return content.hexdigest()


def _download(corpus: Corpus, folder: epath.Path) -> None:
    files, archive = _files(corpus.splits), corpus.archive
    # A pattern matches as soon as its first file is there, so an archive leaves a mark at its end.
    unpacked = folder / "unpacked"
    if archive is None:
        if None in files.values():
            raise _unobtainable(corpus, f"{corpus.name} is not on this machine")
        for name, checksum in files.items():
            if not (folder / name).exists():
                write_whole(folder / name, _fetch(corpus, corpus.address + name, checksum))
    elif not unpacked.exists():
        try:
            content = zipfile.ZipFile(io.BytesIO(_fetch(corpus, *archive)))
        except zipfile.BadZipFile as error:
            raise _unobtainable(corpus, f"cannot unpack {archive[0]} ({error})") from error
        for member in content.namelist():
            name = member.partition("/")[2]
            if ".." not in name and any(fnmatch.fnmatch(name, each) for each in files):
                write_whole(folder / name, content.read(member))
        for name, checksum in files.items():
            if checksum not in (None, _checksum(_matching(folder, name))):
                raise _unobtainable(corpus, f"cannot download {name} (its checksum is wrong)")
        write_whole(unpacked, "")


def _fetch(corpus: Corpus, address: str, checksum: str | None) -> bytes:
    log.info(f"downloading {address}")
    try:
        with urllib.request.urlopen(address, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as reply:
            content: bytes = reply.read()
        if checksum in (None, hashlib.sha256(content).hexdigest()):
            return content
        reason = "its checksum is wrong"
    except OSError as error:
        reason = str(error)
    raise _unobtainable(corpus, f"cannot download {address.rpartition('/')[2]} ({reason})")


def _unobtainable(corpus: Corpus, fault: str) -> D2TError:
    return D2TError(
        f"{fault}; get {', '.join(_files(corpus.splits))} from {corpus.address} "
        f"and put them in $D2TJAX_CORPORA/{corpus.name}/"
    )
