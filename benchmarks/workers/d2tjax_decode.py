"""Time d2tjax from records to text: RUN RECORDS BATCH_SIZE PRECISION."""

import json
import statistics
import sys
from pathlib import Path

from timing import measure, one_at_a_time

import d2tjax
from d2tjax.runtime.run import settings_of

folder, records, batch_size, precision = sys.argv[1:]
settings = {"decode.batch_size": batch_size, "decode.precision": precision}
search = settings_of(folder).decode.search
settings |= {"decode.check": False} | ({"decode.beam_size": 5} if search == "beam" else {})
run = d2tjax.load(folder, settings)
rows = json.loads(Path(records).read_text())
decode = one_at_a_time(run.generate) if batch_size == "1" else run.generate
decode(rows)  # Compiles for every length.
result = {"compile_seconds": run.generator.compile_seconds} | measure([decode], rows)
if search == "edit":
    parts = [[row] for row in rows] if batch_size == "1" else [rows]
    found = [each for part in parts for each in run.generate_all(part)]
    result["rounds"] = statistics.mean(each.candidates[0].rounds for each in found)
print(json.dumps(result))
