"""What each kind of scheduler offers, and the templates and programs that they share."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from d2tjax.config.basics import Settings
from d2tjax.errors import D2TError
from d2tjax.launching.job import Job

Phase = Literal["waiting", "running", "preempted", "gone"]
SCRATCH = "<scratch>"
"""In a command, the local folder that holds a submission's files."""
WORKER = ("-m", "d2tjax.launching.worker")
_SETTINGS_LINE = "# d2tjax launch puts its settings here.\n"


class Refused(D2TError):
    """The scheduler will never run the job."""


class Submission(NamedTuple):
    command: list[str]
    files: dict[str, str]


class Backend(Settings):
    """Its fields are the options of `d2tjax launch`, and are saved with the job."""

    name: ClassVar[str]
    program: ClassVar[str]
    is_cloud: ClassVar[bool] = False
    """Whether its machines start empty and vanish."""
    poll_seconds: ClassVar[float] = 20

    def environment(self) -> dict[str, str]:
        raise NotImplementedError

    def submission(self, job: Job, attempt: int) -> Submission:
        raise NotImplementedError

    def submit(self, job: Job, attempt: int, command: Sequence[str]) -> None:
        call(command)

    def phase(self, job: Job) -> Phase:
        """As the scheduler sees it. Raises if the scheduler has refused the job."""
        raise NotImplementedError

    def release(self, job: Job) -> None:
        """Give back what was taken for this job, and nothing else."""

    def restarts_left(self, job: Job) -> bool:
        """Whether the launcher, and not the scheduler, starts a preempted job again."""
        return False


def call(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError as error:
        raise D2TError(f"{command[0]} is not installed, or not on the PATH") from error
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip())[-800:]
        raise D2TError(f"{shlex.join(command[:5])} failed: {said}")
    return done.stdout


def flags(**values: Any) -> list[str]:
    """`--name=value` for those that are set, and `--name` for those that are true."""
    given = {
        f"--{k.replace('_', '-')}": v for k, v in values.items() if v is not None and v is not False
    }
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]


def filled(template: str, variables: Mapping[str, object], command: Sequence[str] = ()) -> str:
    """A script of `launch/`, with its variables and its arguments set."""
    installed = resources.files("d2tjax.launching") / "templates" / template
    path = installed if installed.is_file() else Path(__file__).parents[2] / "launch" / template
    lines = [f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items()]
    arguments = f"set -- {shlex.join(command)}\n" if command else ""
    return path.read_text("utf-8").replace(_SETTINGS_LINE, "".join(lines) + arguments)
