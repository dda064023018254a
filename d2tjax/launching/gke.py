"""A workload on a GKE cluster of TPUs, through xpk. The cluster is the user's, and stays."""

import shlex
import sys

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
from d2tjax.launching.slices import expected_devices

_SECONDS_TO_SAVE = 120


class Gke(Backend):
    """An xpk workload on a GKE cluster. The cluster restarts it after preemption."""

    name, program, is_cloud = "gke", "xpk", True
    cluster: str = Field(description="A cluster that xpk created.")
    type: str = Field(description="Such as v5litepod-16.")
    slices: PositiveInt = Field(1, description="More than one is multislice.")
    restarts: NonNegativeInt = Field(20, description="The most restarts.")
    image: str | None = Field(None, description="From launch/Dockerfile; else xpk ships the code.")
    project: str | None = Field(None, description="As for xpk.")
    zone: str | None = Field(None, description="As for xpk.")
    reservation: str | None = Field(None, description="As for xpk.")
    extra: list[str] = Field([], description="A further argument of xpk; may be repeated.")

    def environment(self) -> dict[str, str]:
        devices = expected_devices(self.type, self.slices)
        return {environment.HOSTS: "auto", environment.DEVICES: devices}

    def submission(self, job: Job, attempt: int) -> Submission:
        worker = ["python", *WORKER, str(job.folder)]
        # With exec, the pod's SIGTERM reaches the worker and not a shell.
        start = f"exec {shlex.join(worker)}" if self.image else "exec bash gke.sh"
        options = flags(
            workload=job.name,
            tpu_type=self.type,
            num_slices=self.slices,
            max_restarts=self.restarts,
            termination_grace_period_seconds=_SECONDS_TO_SAVE,
            reservation=self.reservation,
            docker_image=self.image,
            base_docker_image=None if self.image else "python:{}.{}".format(*sys.version_info),
            script_dir=None if self.image else SCRATCH,
            command=start,
        )
        files = {} if self.image else {"gke.sh": filled("gke.sh", {}, worker)}
        return Submission(["xpk", "workload", "create", *self._where, *options, *self.extra], files)

    def phase(self, job: Job) -> Phase:
        def has_status(status: str) -> bool:
            filters = flags(filter_by_job=job.name, filter_by_status=status)
            table = call(["xpk", "workload", "list", *self._where, *filters])
            return any(line.split()[:1] == [job.name] for line in table.splitlines())

        if has_status("RUNNING"):
            return "running"
        return "waiting" if has_status("EVERYTHING") and not has_status("FINISHED") else "gone"

    def release(self, job: Job) -> None:
        """A workload that has ended holds no machine, and its pods' logs are worth keeping."""
        if self.phase(job) != "gone":
            call(["xpk", "workload", "delete", *self._where, f"--workload={job.name}", "--force"])

    @property
    def _where(self) -> list[str]:
        return flags(cluster=self.cluster, project=self.project, zone=self.zone)
