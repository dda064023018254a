"""Time d2tjax from records to text: RUN RECORDS BATCH_SIZE PRECISION."""

import json
import sys
from pathlib import Path

from timing import measure, one_at_a_time

import d2tjax

folder, records, batch_size, precision = sys.argv[1:]
run = d2tjax.load(
    folder, {"decode": {"batch_size": batch_size, "beam_size": 5, "precision": precision}}
)
rows = json.loads(Path(records).read_text())
decode = one_at_a_time(run.generate) if batch_size == "1" else run.generate
decode(rows)  # Compiles for every length.
compiling = run.generator.compile_seconds
print(json.dumps(measure([decode], rows) | {"compile_seconds": compiling}))
