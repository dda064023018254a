"""Trains under fire: `killer.py DATA OUT SETTINGS_JSON KILLS`. Prints how each try ended.

Tries are forked after the imports and before JAX starts, so each begins at once.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from d2tjax.runtime.training import train

data, out, settings, kills = sys.argv[1:]
generator, folder = random.Random(0), Path(out) / "stages" / "main" / "checkpoints"


def names():
    return set(os.listdir(folder)) if folder.exists() else set()


for number in range(int(kills)):
    before = names()
    if not (child := os.fork()):
        train("pointer-generator", data=data, out=out, overrides=json.loads(settings))
        os._exit(0)
    # Every third kill falls anywhere in the start, and the others from the start of a save on.
    while number % 3 and not names() - before:
        if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
        time.sleep(0.001)
    time.sleep(generator.uniform(0, (1.5, 0.02, 0.3)[number % 3]))
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(
        json.dumps({"code": code, "in_save": any(not name.isdigit() for name in names())}),
        flush=True,
    )
