"""Runs a job's command on one host: `python -m d2tjax.launching.worker JOB_FOLDER`.

It keeps the log and the state in the job's folder, and stops the command when it is told to there.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import IO

from etils import epath

from d2tjax import environment
from d2tjax.launching.job import REPORT_SECONDS, Job, State
from d2tjax.storage import append, write_whole

WORKER = "D2TJAX_WORKER"
_SECONDS_TO_SAVE = 120
_STOPPED = (-signal.SIGTERM, 128 + signal.SIGTERM, -signal.SIGINT, 128 + signal.SIGINT)


class Worker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._name = (
            os.environ.get(WORKER) or os.environ.get("SLURM_PROCID") or socket.gethostname()
        )
        self._reported, self._signalled = 0.0, False
        self._reason: State | None = None
        self._stopped_at: float | None = None

    def run(self) -> int:
        job = self._job
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        if reason := job.must_stop():
            self._report(reason)
            return 0
        self._report("running")
        with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("ab") as log:
            child = subprocess.Popen(
                [sys.executable, "-m", "d2tjax", *job.arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                cwd=job.working_folder,
                env=os.environ | job.environment | {environment.JOB: job.name},
            )
            with open(log.name, "rb") as unread:
                self._watch(child, unread)
            output.seek(0)
            if not child.returncode and (results := output.read()):
                write_whole(job.folder / "output.txt", results)
        state: State = "failed" if child.returncode else "finished"
        if child.returncode and (self._signalled or self._reason or child.returncode in _STOPPED):
            state = self._reason or "interrupted"
        self._report(state)
        # A scheduler starts again what a signal ended, but must not start what was meant to end.
        signalled = 128 - child.returncode if child.returncode < 0 else child.returncode
        return {"failed": signalled, "interrupted": 128 + signal.SIGTERM}.get(state, 0)

    def _watch(self, child: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        polled, pending = 0.0, b""
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.2)
            has_ended = child.returncode is not None
            if has_ended or time.monotonic() - polled >= self._job.poll_seconds:
                polled, pending = time.monotonic(), pending + log.read()
                # A bucket that is away for a moment, or a full disk, must not orphan the command.
                with contextlib.suppress(Exception):
                    if pending:
                        append(self._log, pending)
                    pending, self._reason = b"", self._reason or self._job.must_stop()
                    if time.time() - self._reported > REPORT_SECONDS:
                        self._report("running")
            if has_ended:
                return
            if self._stopped_at is None and (self._signalled or self._reason):
                self._stopped_at = time.monotonic()
                child.terminate()
            if self._stopped_at and time.monotonic() - self._stopped_at > _SECONDS_TO_SAVE:
                child.kill()

    @property
    def _log(self) -> epath.Path:
        return self._job.folder / "logs" / f"{self._name}.txt"

    def _report(self, state: State) -> None:
        self._reported = time.time()
        self._job.note(f"workers/{self._name}", {"state": state, "time": self._reported})


if __name__ == "__main__":
    sys.exit(Worker(Job.read(sys.argv[1])).run())
