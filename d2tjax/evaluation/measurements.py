"""What sweeps and benchmarks have measured of a run."""

import os
from collections.abc import Mapping
from typing import Any

from d2tjax import environment
from d2tjax.runtime import hosts
from d2tjax.runtime.folder import RunFolder
from d2tjax.storage import Ledger


class Measurements:
    """Each launched job adds to a file of its own, so that jobs can run side by side."""

    def __init__(self, folder: RunFolder, kind: str) -> None:
        self._folder, self._kind = folder.path, kind
        name = ".".join(filter(None, (kind, os.environ.get(environment.JOB), "jsonl")))
        self._own = Ledger(folder.path / name)

    @property
    def entries(self) -> list[dict[str, Any]]:
        def read() -> list[dict[str, Any]]:
            paths = sorted(self._folder.glob(f"{self._kind}.*jsonl"), key=str)
            return [entry for path in paths for entry in Ledger(path).entries]

        return hosts.once(read)

    def add(self, entry: Mapping[str, Any]) -> None:
        hosts.once(lambda: self._own.add(entry))
