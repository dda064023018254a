"""Train, run and score models that turn structured data into text."""

import importlib
from typing import TYPE_CHECKING, Any

from d2tjax.errors import D2TError

if TYPE_CHECKING:
    from d2tjax.data.datasets import prepare
    from d2tjax.evaluation.bench import bench
    from d2tjax.evaluation.check import check
    from d2tjax.evaluation.evaluate import evaluate
    from d2tjax.evaluation.report.page import report
    from d2tjax.evaluation.sweep import sweep
    from d2tjax.metrics import score
    from d2tjax.runtime.export import export
    from d2tjax.runtime.loading import load
    from d2tjax.runtime.run import Run
    from d2tjax.runtime.training import train

__all__ = [
    "D2TError",
    "Run",
    "bench",
    "check",
    "evaluate",
    "export",
    "load",
    "prepare",
    "report",
    "score",
    "sweep",
    "train",
]

# Imported on first use, so that `d2tjax --help` and `score` never wait for JAX.
_HOMES = {
    "Run": "runtime.run",
    "bench": "evaluation.bench",
    "evaluate": "evaluation.evaluate",
    "check": "evaluation.check",
    "export": "runtime.export",
    "load": "runtime.loading",
    "prepare": "data.datasets",
    "report": "evaluation.report.page",
    "score": "metrics",
    "sweep": "evaluation.sweep",
    "train": "runtime.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'd2tjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"d2tjax.{_HOMES[name]}"), name)
