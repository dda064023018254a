"""A Slurm cluster, whose nodes see the same files as this machine."""

import sys
from collections.abc import Sequence

from pydantic import Field, NonNegativeInt, PositiveInt

from d2tjax import environment
from d2tjax.launching.backend import (
    SCRATCH,
    WORKER,
    Backend,
    Phase,
    Submission,
    call,
    filled,
    flags,
)
from d2tjax.launching.job import Job
from d2tjax.storage import is_bucket


class Slurm(Backend):
    """A Slurm job with one task for each GPU. It saves before its time limit, and is requeued."""

    name, program, poll_seconds = "slurm", "sbatch", 5
    nodes: PositiveInt = Field(1, description="The number of nodes.")
    gpus_per_node: NonNegativeInt = Field(1, description="0 runs on CPUs.")
    tasks_per_node: PositiveInt = Field(1, description="On CPUs: the processes of each node.")
    cpus_per_task: int | None = Field(None, gt=0, description="As for sbatch.")
    time: str | None = Field(None, description="The limit of one allocation, as for sbatch.")
    warning_seconds: PositiveInt = Field(180, description="Save this long before that limit.")
    partition: str | None = Field(None, description="As for sbatch.")
    account: str | None = Field(None, description="As for sbatch.")
    extra: list[str] = Field([], description="A further argument of sbatch; may be repeated.")

    @property
    def _tasks(self) -> int:
        return self.gpus_per_node or self.tasks_per_node

    def environment(self) -> dict[str, str]:
        count = self.nodes * self._tasks
        if self.gpus_per_node:
            return {environment.DEVICES: f"gpu:{count}"}
        on_cpu = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
        return {environment.DEVICES: f"cpu:{count}", **on_cpu}

    def submission(self, job: Job, attempt: int) -> Submission:
        log = f"{job.name}.log" if is_bucket(job.folder) else str(job.folder / "slurm.log")
        options = flags(
            parsable=True,
            job_name=job.name,
            output=log.replace("%", "%%"),
            nodes=self.nodes,
            ntasks_per_node=self._tasks,
            # With --gpus-per-task, every task would see its GPU as number 0, and JAX looks further.
            gres=f"gpu:{self.gpus_per_node}" if self.gpus_per_node else None,
            cpus_per_task=self.cpus_per_task,
            time=self.time,
            signal=f"B:USR1@{self.warning_seconds}",
            partition=self.partition,
            account=self.account,
        )
        script = filled("slurm.sh", {}, [sys.executable, *WORKER, str(job.folder)])
        command = ["sbatch", *options, *self.extra, f"{SCRATCH}/slurm.sh"]
        return Submission(command, {"slurm.sh": script})

    def submit(self, job: Job, attempt: int, command: Sequence[str]) -> None:
        job.note("handle", call(command).strip().partition(";")[0])

    def phase(self, job: Job) -> Phase:
        # By name, which is unique: a number may since have passed to someone else's job.
        states = call(["squeue", "--noheader", f"--name={job.name}", "--format=%T"]).split()
        return "gone" if not states else "running" if "RUNNING" in states else "waiting"

    def release(self, job: Job) -> None:
        call(["scancel", f"--name={job.name}"])
