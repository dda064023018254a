"""Time d2tjax's first scoring in a process, references included: TEXTS [METRICS]."""

import json
import sys
import time
from pathlib import Path

from d2tjax import score

file, *metrics = sys.argv[1:]
outputs, references, records = json.loads(Path(file).read_text())
started = time.perf_counter()
sources = None if metrics else records
scores = score(outputs, references, sources, metrics=",".join(metrics), convention="e2e")
seconds = time.perf_counter() - started
print(json.dumps({"value": seconds, **{name: scores[name] for name in ("rouge_l", "cider")}}))
