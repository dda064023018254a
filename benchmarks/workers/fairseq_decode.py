"""Time fairseq's edit model from tokens to tokens: FOLDER SOURCES BATCH_SIZE."""

import json
import os
import statistics
import sys
from pathlib import Path

import torch
from fairseq import checkpoint_utils
from fairseq.data.data_utils import collate_tokens
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from timing import Decode, measure

folder, sources, batch_size = sys.argv[1:]
models, _, task = checkpoint_utils.load_model_ensemble_and_task(
    [f"{folder}/checkpoint_last.pt"], {"data": f"{folder}/bin"}
)
words = task.target_dictionary
# Nine further rounds are what its own recipe allows.
generator = IterativeRefinementGenerator(words, max_iter=9)
rounds: dict[str, int] = {}


def with_threads(threads: int) -> Decode:
    def decode(lines: list[str]) -> list[str]:
        torch.set_num_threads(threads)
        # Batches of like length waste least.
        ordered = sorted(lines, key=lambda line: len(line.split()))
        outputs = {}
        for at in range(0, len(ordered), int(batch_size)):
            batch = ordered[at : at + int(batch_size)]
            ids = [
                words.encode_line(f"<s> {line}", add_if_not_exist=False).long() for line in batch
            ]
            inputs = {
                "src_tokens": collate_tokens(ids, words.pad(), left_pad=True),
                "src_lengths": torch.tensor([len(row) for row in ids]),
            }
            with torch.inference_mode():
                found = generator.generate(models, {"net_input": inputs})
            for line, (best,) in zip(batch, found, strict=True):
                outputs[line], rounds[line] = words.string(best["tokens"]), best["steps"]
        return [outputs[line] for line in lines]

    return decode


lines = Path(sources).read_text().splitlines()
result = measure([with_threads(1), with_threads(os.cpu_count() or 1)], lines)
print(json.dumps(result | {"rounds": statistics.mean(rounds[line] for line in lines)}))
