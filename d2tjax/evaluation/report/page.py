"""Gather what the runs' folders hold, and fill in the page."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jax
import jinja2

from d2tjax.config.resolve import Overrides
from d2tjax.errors import D2TError
from d2tjax.evaluation import sweep
from d2tjax.evaluation.evaluate import DATA_KEYS
from d2tjax.evaluation.measurements import Measurements
from d2tjax.evaluation.report import plots
from d2tjax.evaluation.report.examples import shown_examples
from d2tjax.evaluation.sheets import columns_of, shown
from d2tjax.evaluation.stopwatch import described
from d2tjax.evaluation.weights import BEST
from d2tjax.runtime.folder import RunFolder, weights_digest
from d2tjax.runtime.network_run import NetworkRun
from d2tjax.runtime.run import settings_of
from d2tjax.storage import Ledger, PathLike, locate, write_whole

_OWN_MARK = b'<meta name="generator" content="d2tjax">'


def report(
    runs: Sequence[PathLike] | PathLike,
    out: PathLike = "report.html",
    overrides: Overrides = None,
    *,
    examples: int = 4,
    rows: PathLike | None = None,
) -> None:
    """`examples` are taken from the file `rows`, or else from each run's validation split."""
    path = locate(out)
    if path.exists() and (
        path.is_dir() or (path.stat().length and _OWN_MARK not in path.read_bytes())
    ):
        raise D2TError(f"{out} exists and is not a report; choose another --out")
    parts = [_about(name, overrides, examples, rows) for name in sweep.as_list(runs)]
    timings = [row for part in parts for row in part["bench"]]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"shown": shown, "columns": columns_of}
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text("utf-8")
    )
    page = template.render(
        runs=parts,
        curves=plots.learning_curves({part["name"]: part["log"] for part in parts}),
        sweep=[row for part in parts for row in part["sweep"]],
        bench=timings,
        machines=described(row["machine"] for row in timings),
        trade_off=plots.quality_against_latency(timings),
    )
    write_whole(path, page)


def _about(name: str, overrides: Overrides, examples: int, rows: PathLike | None) -> dict[str, Any]:
    run = NetworkRun(RunFolder(name), settings_of(name, overrides, DATA_KEYS))
    log = Ledger(run.folder.path / "log.jsonl").entries
    swept, timed = (Measurements(run.folder, kind).entries for kind in ("sweep", "bench"))
    # What was measured before the run was trained further is about other weights.
    weights, model = weights_digest(run.params), run.model.config
    return {
        "name": name,
        "summary": {
            "run": name,
            "data": str(run.config.data.source).rpartition("/")[2],
            "encoder": model.encoder.kind,
            "decoder": model.decoder.kind + " with copying" * model.copying,
            "weights": f"{sum(leaf.size for leaf in jax.tree.leaves(run.params)):,}",
            "steps": (run.stage_folder.read_result() or {}).get("steps", "unfinished"),
        },
        "log": log,
        "sweep": [
            {
                "run": name,
                "checkpoint": e["checkpoint"],
                "split": e["split"],
                **e["settings"],
                **e["scores"],
            }
            for e in swept
            if e["checkpoint"] != BEST or e["weights"] == weights
        ],
        "bench": [{"run": name, **e["result"]} for e in timed if e["weights"] == weights],
        "examples": shown_examples(run, examples, rows),
    }
