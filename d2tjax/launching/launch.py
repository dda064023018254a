"""Check a command, and hand it to a scheduler."""

import os
import shlex
import shutil
import time
import uuid
from typing import NamedTuple

from d2tjax.errors import D2TError
from d2tjax.launching import shipping
from d2tjax.launching.backend import SCRATCH, Backend
from d2tjax.launching.commands import Command
from d2tjax.launching.follow import backend_of, end, submit
from d2tjax.launching.job import Job, jobs_of
from d2tjax.messages import log
from d2tjax.storage import JOBS, copy_tree, locate, write_whole

CLOUD_HOURS = 24.0


class Plan(NamedTuple):
    job: Job
    copies: dict[str, str]
    """Each local input, and its place in the run folder."""


def plan(
    backend: Backend, command: Command, max_hours: float | None = None, fan_out: str | None = None
) -> list[Plan]:
    """Changes nothing, anywhere."""
    command.check(backend.is_cloud)
    if command.name == "train":
        _refuse_second_trainer(command.runs[0])
    hours, now, plans = max_hours or (CLOUD_HOURS if backend.is_cloud else None), time.time(), []
    for part in command.fanned_out(fan_out) if fan_out else [command]:
        part, copies, variables = part.staged() if backend.is_cloud else (part, {}, {})
        job = Job(
            run=str(locate(part.runs[0])),
            name=f"d2tjax-{uuid.uuid4().hex[:10]}",
            backend=backend.name,
            options=backend.model_dump(),
            arguments=part.arguments,
            environment=backend.environment() | variables,
            working_folder=None if backend.is_cloud else os.getcwd(),
            submitted=now,
            deadline=hours and now + 3600 * hours,
        )
        backend.submission(job, 0)
        plans.append(Plan(job, copies))
    return plans


def _refuse_second_trainer(run: str) -> None:
    for job in jobs_of(run) if (locate(run) / JOBS).exists() else ():
        backend = backend_of(job)
        may_train = job.arguments[0] == "train" and not job.noted("end")
        if may_train and backend and backend.phase(job) in ("waiting", "running"):
            raise D2TError(f"the job {job.name} is training {run}; attach to it, or cancel it")


def described(backend: Backend, plans: list[Plan]) -> list[dict[str, object]]:
    """The exact copies, files and command of each job."""
    found: list[dict[str, object]] = []
    for job, copies in plans:
        command, files = backend.submission(job, 0)
        contents = {f"{SCRATCH}/{name}": text for name, text in files.items()}
        if backend.is_cloud:
            contents[shipping.REQUIREMENTS] = shipping.requirements()
        contents[str(job.folder / "job.json")] = job.to_json()
        found.append({"job": job.name, "copies": copies, "files": contents, "command": command})
    return found


def launch(backend: Backend, plans: list[Plan]) -> None:
    if shutil.which(backend.program) is None:
        raise D2TError(f"{backend.program} is not installed, or not on the PATH")
    for source, target in {k: v for _, copies in plans for k, v in copies.items()}.items():
        log.info(f"copying {source} to {target}")
        copy_tree(locate(source), locate(target))
    for job, _ in plans:
        if backend.is_cloud:
            write_whole(job.folder / "code.tar.gz", shipping.archive())
        write_whole(job.folder / "job.json", job.to_json())
        try:
            submit(backend, job, 0)
        except D2TError as error:
            end(backend, job, "failed", str(error))
            raise
        log.info(f"launched {job.name}; to follow it: d2tjax launch attach {shlex.quote(job.run)}")
