"""The turns of the races about scoring: one file of outputs, and a sweep."""

import json
import sys
from pathlib import Path

from benchmarks.peers import program, run
from benchmarks.sides import WORKERS, Turn, trained_run
from benchmarks.workloads import Workload

_SWEEP = {"decode.length_penalty": (0, 0.5, 1, 1.5), "decode.coverage_penalty": (0, 0.1, 0.2, 0.4)}


def _texts(workload: Workload) -> Path:
    """The test split's records and references, with our own run's outputs."""
    file = workload.folder / "texts.json"
    if not file.exists():
        arguments = "generate", trained_run(workload), _records(workload)
        outputs = run(sys.executable, "-m", "d2tjax", *arguments).output.splitlines()
        examples = workload.dataset.split("test")
        references = [each.references for each in examples]
        file.write_text(json.dumps([outputs, references, [e.source.cells for e in examples]]))
    return file


def _records(workload: Workload) -> Path:
    file = workload.folder / "test.jsonl"
    records = json.loads((workload.folder / "test.json").read_text())
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def ours_score(workload: Workload, precision: str) -> Turn:
    shared, usual = (
        json.loads(
            run(sys.executable, WORKERS / "d2tjax_score.py", _texts(workload), *names).output
        )
        for names in (["bleu,rouge_l,cider"], [])
    )
    return shared | {"default_metrics_seconds": usual["value"]}


def pycocoevalcap_score(workload: Workload) -> Turn:
    worker = WORKERS / "pycocoevalcap_score.py"
    done = run(program("pycocoevalcap", "python"), worker, _texts(workload))
    return json.loads(done.output.splitlines()[-1])


def ours_sweep(workload: Workload, precision: str) -> Turn:
    folder = trained_run(workload)
    (folder / "sweep.jsonl").unlink(missing_ok=True)
    # As for the other side, what is compiled is on disk by the time that the clock runs.
    _sweep(folder, "decode.length_penalty=0.1,0.2")
    grid = [f"{key}={','.join(map(str, values))}" for key, values in _SWEEP.items()]
    rows, seconds = _sweep(folder, f"checkpoint={','.join(_checkpoints(folder))}", *grid)
    (workload.folder / "sweep.json").write_text(json.dumps(rows))
    return {"value": seconds, "rows": len(rows)}


def separate_evaluations(workload: Workload) -> Turn:
    """One `evaluate` for each row of the sweep, which must give that row's scores."""
    command = sys.executable, "-m", "d2tjax", "evaluate", trained_run(workload), "--split=valid"
    run(*command)
    seconds, equal = 0.0, 0
    for row in json.loads((workload.folder / "sweep.json").read_text()):
        done = run(*command, *(f"{key}={row[key]}" for key in ("checkpoint", *_SWEEP)))
        seconds += done.seconds
        equal += json.loads(done.output).items() <= row.items()
    return {"value": seconds, "equal_rows": equal}


def _checkpoints(folder: Path) -> list[str]:
    return sorted((path.name for path in folder.glob("stages/main/checkpoints/[0-9]*")), key=int)[
        -3:
    ]


def _sweep(folder: Path, *grid: str) -> tuple[list[dict[str, object]], float]:
    done = run(sys.executable, "-m", "d2tjax", "sweep", folder, *grid, "--json")
    return json.loads(done.output), done.seconds
