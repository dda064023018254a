"""Several processes on this machine."""

import socket
import subprocess
import sys
from collections.abc import Sequence

import psutil
from pydantic import Field, PositiveInt

from d2tjax import environment
from d2tjax.launching.backend import WORKER, Backend, Phase, Submission, filled
from d2tjax.launching.job import Job


class Local(Backend):
    """Several processes on this machine, on its CPU or one for each GPU."""

    name, program, poll_seconds = "local", "bash", 0.2
    processes: PositiveInt = Field(2, description="The number of processes.")
    gpu: bool = Field(False, description="Give each process a GPU.")
    cpu_devices: PositiveInt = Field(1, description="Without --gpu: the devices of each process.")

    def environment(self) -> dict[str, str]:
        if self.gpu:
            return {environment.DEVICES: f"gpu:{self.processes}"}
        return {
            environment.DEVICES: f"cpu:{self.processes * self.cpu_devices}",
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": str(self.cpu_devices),
        }

    def submission(self, job: Job, attempt: int) -> Submission:
        with socket.create_server(("127.0.0.1", 0)) as free:
            variables = {"PROCESSES": self.processes, "PORT": free.getsockname()[1]}
        script = filled("local.sh", variables, [sys.executable, *WORKER, str(job.folder)])
        # As an argument, because the script outlives the launcher and its files.
        return Submission(["bash", "-c", script], {})

    def submit(self, job: Job, attempt: int, command: Sequence[str]) -> None:
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        job.note("handle", _identity(psutil.Process(child.pid)))

    def phase(self, job: Job) -> Phase:
        handle = job.noted("handle")
        if handle and handle["host"] != socket.gethostname():
            return "running" if job.state() in ("waiting", "running") else "gone"
        try:
            script = psutil.Process(handle["process"]) if handle else None
            is_live = script and _identity(script) == handle and script.status() != "zombie"
        except psutil.NoSuchProcess:
            return "gone"
        return "running" if is_live else "gone"


def _identity(process: psutil.Process) -> dict[str, object]:
    """A number alone may have passed to another process."""
    started = round(process.create_time() - psutil.boot_time(), 2)
    return {"host": socket.gethostname(), "process": process.pid, "started": started}
