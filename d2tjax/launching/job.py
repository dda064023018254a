"""A job's folder, `RUN/jobs/NAME`: all that a launcher, a worker or an onlooker needs to know."""

import dataclasses
import json
import time
from dataclasses import dataclass
from typing import Any, Literal, Self

from etils import epath

from d2tjax.errors import D2TError, suggest
from d2tjax.storage import JOBS, PathLike, is_bucket, locate, write_whole

State = Literal[
    "waiting", "running", "finished", "failed", "cancelled", "timed out", "interrupted", "lost"
]
# A worker reports this often, and one that has not for much longer is taken for lost.
REPORT_SECONDS, _SILENT_SECONDS = 20, 180


@dataclass(frozen=True)
class Job:
    run: str
    name: str
    backend: str
    options: dict[str, Any]
    arguments: list[str]
    """Those of `d2tjax`. They pass through no shell, so they arrive unchanged."""
    environment: dict[str, str]
    working_folder: str | None
    submitted: float
    deadline: float | None

    @property
    def folder(self) -> epath.Path:
        return locate(self.run) / JOBS / self.name

    @property
    def poll_seconds(self) -> float:
        return 5.0 if is_bucket(self.folder) else 0.2

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        path = locate(folder)
        # The run may have been moved, or be mounted elsewhere.
        return cls(**json.loads((path / "job.json").read_text()) | {"run": str(path.parent.parent)})

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2, ensure_ascii=False) + "\n"

    def note(self, name: str, content: Any) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps(content) + "\n")

    def noted(self, name: str) -> Any:
        try:
            return json.loads((self.folder / f"{name}.json").read_text())
        except FileNotFoundError:
            return None

    def files(self, kind: str, suffix: str) -> list[epath.Path]:
        folder = self.folder / kind
        found = folder.iterdir() if folder.exists() else ()
        return sorted((path for path in found if path.suffix == suffix), key=str)

    def worker_states(self) -> list[State]:
        reports = filter(
            None, (self.noted(f"workers/{f.stem}") for f in self.files("workers", ".json"))
        )
        return [
            "lost"
            if report["state"] == "running" and time.time() - report["time"] > _SILENT_SECONDS
            else report["state"]
            for report in reports
        ]

    def forget_workers(self) -> None:
        for path in self.files("workers", ".json"):
            path.unlink(missing_ok=True)

    def output(self) -> str | None:
        """What the command printed as its results, once it has."""
        path = self.folder / "output.txt"
        return path.read_text("utf-8") if path.exists() else None

    def must_stop(self) -> State | None:
        if self.noted("cancel"):
            return "cancelled"
        return "timed out" if self.deadline and time.time() > self.deadline else None

    def state(self) -> State:
        """From the folder alone, so any machine that can read it can tell."""
        if end := self.noted("end"):
            return end["state"]
        states = self.worker_states()
        if "running" in states:
            return "running"
        if set(states) == {"finished"}:
            return "finished"
        order: tuple[State, ...] = ("interrupted", "failed", "lost")
        return self.must_stop() or next((each for each in order if each in states), "waiting")


def jobs_of(run: PathLike, name: str | None = None) -> list[Job]:
    """Oldest first, or the one that is named."""
    folder = locate(run) / JOBS
    paths = folder.iterdir() if folder.exists() else ()
    jobs = {path.name: Job.read(path) for path in paths if (path / "job.json").exists()}
    if not jobs:
        raise D2TError(f"{locate(run)} has no launched job")
    if name is not None and name not in jobs:
        raise D2TError(f"{locate(run)} has no job {name!r}; {suggest(name, jobs)}")
    return (
        [jobs[name]] if name else sorted(jobs.values(), key=lambda job: (job.submitted, job.name))
    )
