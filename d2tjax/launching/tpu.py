"""Cloud TPU slices, as queued resources.

The workers start from the slice's start-up script, which also releases it. So nothing that costs
money depends on the launcher staying alive.
"""

import json
import sys
import time
from collections.abc import Sequence
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from d2tjax import environment
from d2tjax.launching.backend import (
    SCRATCH,
    Backend,
    Phase,
    Refused,
    Submission,
    call,
    filled,
    flags,
)
from d2tjax.launching.job import Job
from d2tjax.launching.slices import expected_devices, usual_runtime

_RESOURCES = ("compute", "tpus", "queued-resources")
_PHASES: dict[str, Phase] = {
    "ACTIVE": "running",
    "SUSPENDING": "preempted",
    "SUSPENDED": "preempted",
    "DELETING": "gone",
}


class Tpu(Backend):
    """A Cloud TPU slice, which is created for the job and released after it."""

    name, program, is_cloud = "tpu", "gcloud", True
    type: str = Field(description="Such as v5litepod-16.")
    zone: str = Field(description="Such as us-west4-a.")
    slices: PositiveInt = Field(1, description="More than one is multislice.")
    spot: bool = Field(False, description="Take Spot capacity, which can be preempted.")
    restarts: NonNegativeInt = Field(20, description="The most new slices after preemption.")
    runtime: str | None = Field(None, description="By default, the usual one for the type.")
    project: str | None = Field(None, description="As for gcloud.")
    service_account: str | None = Field(None, description="As for gcloud.")
    network: str | None = Field(None, description="As for gcloud.")
    subnetwork: str | None = Field(None, description="As for gcloud.")
    reservation: str | None = Field(None, description="The name of a reservation to draw on.")
    extra: list[str] = Field([], description="A further argument of gcloud; may be repeated.")

    def environment(self) -> dict[str, str]:
        devices = expected_devices(self.type, self.slices)
        return {environment.HOSTS: "auto", environment.DEVICES: devices}

    def submission(self, job: Job, attempt: int) -> Submission:
        assert job.deadline is not None
        name, is_multislice = f"{job.name}-{attempt}", self.slices > 1
        options = flags(
            accelerator_type=self.type,
            runtime_version=self.runtime or usual_runtime(self.type),
            node_id=None if is_multislice else name,
            node_count=self.slices if is_multislice else None,
            node_prefix=name if is_multislice else None,
            spot=self.spot,
            reserved=bool(self.reservation),
            reservation=self.reservation,
            service_account=self.service_account,
            network=self.network,
            subnetwork=self.subnetwork,
            labels=f"d2tjax-job={job.name}",
            valid_until_duration=f"{max(60, round(job.deadline - time.time()))}s",
            metadata_from_file=f"startup-script={SCRATCH}/tpu.sh",
        )
        variables = {
            "JOB": job.folder,
            "RESOURCE": name,
            "ZONE": self.zone,
            "PROJECT": self.project or "",
            "DEADLINE": round(job.deadline),
            "PYTHON_VERSION": "{}.{}".format(*sys.version_info),
        }
        # Only the alpha track can name a reservation.
        track = ["alpha"] if self.reservation else []
        command = [
            "gcloud",
            *track,
            *_RESOURCES,
            "create",
            name,
            *self._where,
            *options,
            *self.extra,
        ]
        return Submission(command, {"tpu.sh": filled("tpu.sh", variables)})

    def submit(self, job: Job, attempt: int, command: Sequence[str]) -> None:
        # Noted first, so that a launcher which dies now leaves nothing that cancel cannot find.
        job.note("handle", attempt)
        call(command)

    def phase(self, job: Job) -> Phase:
        resource = self._resource(job)
        state: dict[str, Any] = resource["state"] if resource else {"state": "DELETING"}
        if state["state"] == "FAILED":
            reason = state.get("failedData", {}).get("error", {}).get("message", "no reason given")
            raise Refused(f"the request for {self.type} in {self.zone} failed: {reason}")
        if state.get("stateInitiator") == "USER" and state["state"].startswith("SUSPEND"):
            return "gone"
        return _PHASES.get(state["state"], "waiting")

    def release(self, job: Job) -> None:
        resource = self._resource(job)
        if resource and resource["state"]["state"] != "DELETING":
            name = resource["name"].rpartition("/")[2]
            call(
                [
                    "gcloud",
                    *_RESOURCES,
                    "delete",
                    name,
                    *self._where,
                    "--force",
                    "--async",
                    "--quiet",
                ]
            )

    def restarts_left(self, job: Job) -> bool:
        return job.noted("handle") < self.restarts

    @property
    def _where(self) -> list[str]:
        return flags(zone=self.zone, project=self.project)

    def _resource(self, job: Job) -> dict[str, Any] | None:
        """The current attempt's, whose name no one else could have chosen."""
        name = f"{job.name}-{job.noted('handle')}"
        listed = json.loads(call(["gcloud", *_RESOURCES, "list", *self._where, "--format=json"]))
        return next((each for each in listed if each["name"].rpartition("/")[2] == name), None)
