"""See jobs through: show their logs, start them again after preemption, and release machines."""

import contextlib
import io
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import monotonic, sleep

from d2tjax.errors import D2TError
from d2tjax.launching.backend import SCRATCH, Backend, Phase, Refused
from d2tjax.launching.gke import Gke
from d2tjax.launching.job import Job, State
from d2tjax.launching.local import Local
from d2tjax.launching.slurm import Slurm
from d2tjax.launching.tpu import Tpu
from d2tjax.messages import log

BACKENDS: dict[str, type[Backend]] = {kind.name: kind for kind in (Local, Slurm, Tpu, Gke)}
_SECONDS_TO_STOP = 150


def backend_of(job: Job) -> Backend | None:
    """None on a machine that cannot reach the scheduler. The job's folder then says all."""
    backend = BACKENDS[job.backend](**job.options)
    return backend if shutil.which(backend.program) else None


def submit(backend: Backend, job: Job, attempt: int) -> None:
    command, files = backend.submission(job, attempt)
    with tempfile.TemporaryDirectory() as scratch:
        if backend.is_cloud:
            with tarfile.open(
                fileobj=io.BytesIO((job.folder / "code.tar.gz").read_bytes())
            ) as code:
                code.extractall(scratch, filter="data")
        for name, content in files.items():
            Path(scratch, name).write_text(content, "utf-8")
        backend.submit(job, attempt, [word.replace(SCRATCH, scratch) for word in command])


def end(backend: Backend | None, job: Job, state: State, reason: str = "") -> None:
    try:
        if backend:
            backend.release(job)
    except D2TError as error:
        log.warning(f"cannot release the machines of {job.name}; cancel it again: {error}")
    job.note("end", {"state": state, "reason": reason})


def cancel(job: Job) -> None:
    """Its workers save first. They find the request in the job's folder."""
    backend, started = backend_of(job), monotonic()
    job.note("cancel", True)
    while "running" in job.worker_states() and monotonic() - started < _SECONDS_TO_STOP:
        sleep(job.poll_seconds)
    ended = job.noted("end") or {"state": "finished" if job.state() == "finished" else "cancelled"}
    end(backend, job, **ended)


class Logs:
    """Prints what a job's workers have written since it last looked."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._seen: dict[str, int] = {}

    def new_text(self) -> str:
        parts = []
        for path in self._job.files("logs", ".txt"):
            with contextlib.suppress(FileNotFoundError):
                content = path.read_bytes()
                new = content[self._seen.get(path.name, 0) : content.rfind(b"\n") + 1]
                self._seen[path.name] = self._seen.get(path.name, 0) + len(new)
                lines = new.decode(errors="replace").splitlines()
                parts += [f"[{path.stem}] {line}\n" for line in lines]
        return "".join(parts)


class _Follower:
    def __init__(self, job: Job) -> None:
        self.job, self._backend, self._logs = job, backend_of(job), Logs(job)
        self._asked_at = float("-inf")
        self._phase: Phase | None = None

    def has_ended(self) -> bool:
        job = self.job
        due = monotonic() - self._asked_at >= (self._backend or Local).poll_seconds
        if due and not job.noted("end"):
            self._asked_at = monotonic()
            try:
                self._advance()
            except Refused as error:
                end(self._backend, job, "failed", str(error))
            except D2TError as error:
                log.warning(f"{job.name}: {error}; trying again")
        has_ended = bool(job.noted("end")) or (self._backend is None and self._phase == "gone")
        print(self._logs.new_text(), end="", file=sys.stderr, flush=True)
        return has_ended

    def _advance(self) -> None:
        job, backend, before = self.job, self._backend, self._phase
        if backend is None:
            self._phase = (
                "running" if job.state() in ("waiting", "running", "interrupted") else "gone"
            )
            return
        self._phase = phase = backend.phase(job)
        if phase != before and phase == "waiting":
            log.info(f"{job.name}: waiting for machines")
        # Read after the phase, so that a job which has just ended is not taken for a lost one.
        state = job.state()
        if (state == "finished" and (phase == "gone" or job.output() is not None)) or state in (
            "cancelled",
            "timed out",
        ):
            end(backend, job, state)
        elif phase == "preempted" or (phase == "gone" and state != "failed"):
            self._start_again(backend, was_preempted=phase == "preempted" or state == "interrupted")
        elif phase == "gone":
            end(backend, job, "failed", "see its log")

    def _start_again(self, backend: Backend, was_preempted: bool) -> None:
        job = self.job
        if not (was_preempted and backend.restarts_left(job)):
            reason = "it was stopped" if was_preempted else "its workers vanished without a word"
            end(backend, job, "interrupted" if was_preempted else "failed", reason)
            return
        log.info(f"{job.name}: preempted; asking for new machines")
        backend.release(job)
        job.forget_workers()
        try:
            submit(backend, job, job.noted("handle") + 1)
        except D2TError as error:
            raise Refused(str(error)) from error


def follow(jobs: Sequence[Job]) -> None:
    """Until all have ended. Raises unless all of them finished."""
    followers = [_Follower(job) for job in jobs]
    while followers := [each for each in followers if not each.has_ended()]:
        sleep(followers[0].job.poll_seconds)
    for job in jobs:
        if (state := job.state()) != "finished":
            reason = (job.noted("end") or {}).get("reason")
            raise D2TError(f"the job {job.name} ended as {state}" + f": {reason}" * bool(reason))
