"""Plays gcloud, xpk, and the programs of a TPU worker: `stand_in.py PROGRAM ARGUMENT...`.

$STAND_IN is a folder. Its script.json lists what happens to each request, and `calls` keeps all.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN"])
OTHERS = [{"name": "projects/p/queuedResources/theirs", "state": {"state": "SUSPENDED"}}]


def install(path, program):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" {program} "$@"\n')
    path.chmod(0o755)


def option(arguments, name):
    return next(each.partition("=")[2] for each in arguments if each.startswith(f"--{name}="))


def fate(name):
    return json.loads((FOLDER / "script.json").read_text())[int(name.rpartition("-")[2])]


def gcloud(*arguments):
    if arguments[0] == "storage":
        from d2tjax.storage import copy_tree, locate

        source, target = map(locate, arguments[2:])
        return copy_tree(source, target / source.name if arguments[3] == "." else target)
    action, name, *_ = arguments[arguments.index("queued-resources") + 1 :]
    state = FOLDER / f"{name}.state"
    if action == "create":
        if fate(name) == "no quota":
            sys.exit("ERROR: (gcloud) RESOURCE_EXHAUSTED: Quota limit exceeded")
        script = Path(option(arguments, "metadata-from-file").removeprefix("startup-script="))
        (FOLDER / f"{name}.sh").write_text(script.read_text())
        state.write_text("WAITING_FOR_RESOURCES")
        if fate(name) == "unattended":
            boot(name)
    elif action == "delete":
        state.unlink()
    else:
        found = [(path.stem, path.read_text()) for path in FOLDER.glob("*.state")]
        failure = {"failedData": {"error": {"message": "no capacity"}}}
        print(
            json.dumps(
                OTHERS + [{"name": f"p/{n}", "state": {"state": s} | failure} for n, s in found]
            )
        )
        for name in (name for name, state in found if state == "WAITING_FOR_RESOURCES"):
            boot(name)
    return None


def boot(name):
    states = {"no capacity": "FAILED", "preempted": "SUSPENDED", "waits": "WAITING_FOR_RESOURCES"}
    (FOLDER / f"{name}.state").write_text(states.get(fate(name), "ACTIVE"))
    if fate(name) not in states:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        variables = os.environ | {"GRACE_SECONDS": "0", "FATE": fate(name)}
        subprocess.Popen(["bash", FOLDER / f"{name}.sh"], env=variables, **quiet)


def python3(*arguments):
    if os.environ["FATE"] == "cannot install":
        sys.exit("no matching distribution")
    install(Path("tools/bin/uv"), "uv")


def uv(*arguments):
    assert arguments[0] == "venv" or "jax[tpu]==" in Path("requirements.txt").read_text()
    install(Path("venv/bin/python"), "python")


def python(*arguments):
    """The shipped worker, told that the CPU will do unless it is to fail."""
    import d2tjax
    from d2tjax.launching.job import Job
    from d2tjax.launching.worker import Worker

    assert Path(d2tjax.__file__).parents[1] == Path.cwd()
    job = Job.read(arguments[-1])
    job.environment["D2TJAX_HOSTS"] = ""
    if os.environ["FATE"] != "fails":
        del job.environment["D2TJAX_DEVICES"]
    sys.exit(Worker(job).run())


def xpk(_, action, *arguments):
    state = FOLDER / "workload"
    if action == "create":
        if fate("-0") == "no quota":
            sys.exit("[XPK] Insufficient quota")
        state.write_text("QUEUED")
        if "--script-dir" in "".join(arguments):
            subprocess.run(
                ["cp", "-r", option(arguments, "script-dir"), FOLDER / "app"], check=True
            )
    elif action == "delete":
        state.unlink()
    else:
        print(f"[XPK] kubectl get workloads {option(arguments, 'filter-by-job')}")
        if state.exists() and option(arguments, "filter-by-status") in (
            "EVERYTHING",
            state.read_text(),
        ):
            print(option(arguments, "filter-by-job"), state.read_text())


if __name__ == "__main__":
    with (FOLDER / "calls").open("a") as calls:
        print(json.dumps(sys.argv[1:]), file=calls)
    globals()[sys.argv[1]](*sys.argv[2:])
