"""Time CTranslate2 from tokens to tokens: MODEL SOURCES BATCH_SIZE [BEAM LIMIT TYPE]."""

import json
import os
import sys
from pathlib import Path

import ctranslate2
from timing import Decode, measure, one_at_a_time

model, sources, batch_size = sys.argv[1], sys.argv[2], int(sys.argv[3])
beam, limit, precision = sys.argv[4:] or (5, 100, "float32")
cores = os.cpu_count() or 1


def with_threads(workers: int, threads: int) -> Decode:
    translator = ctranslate2.Translator(
        model, compute_type=precision, inter_threads=workers, intra_threads=threads
    )

    def decode(lines: list[str]) -> list[str]:
        results = translator.translate_batch(
            [line.split() for line in lines],
            max_batch_size=batch_size,
            beam_size=int(beam),
            max_decoding_length=int(limit),
            disable_unk=True,
        )
        return [" ".join(result.hypotheses[0]) for result in results]

    return one_at_a_time(decode) if batch_size == 1 else decode


settings = [with_threads(1 if batch_size == 1 else cores, 1), with_threads(1, cores)]
print(json.dumps(measure(settings, Path(sources).read_text().splitlines())))
