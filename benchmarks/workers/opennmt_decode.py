"""Time OpenNMT-py from tokens to tokens: MODEL SOURCES BATCH_SIZE."""

import json
import os
import sys
import tempfile
from pathlib import Path

import torch
from onmt.bin.translate import _get_parser
from onmt.constants import CorpusTask
from onmt.inputters.dynamic_iterator import build_dynamic_dataset_iter
from onmt.inputters.inputter import IterOnDevice
from onmt.translate.translator import build_translator
from onmt.utils.parse import ArgumentParser
from timing import Decode, measure

model, sources, batch_size = sys.argv[1:]
scratch = tempfile.TemporaryDirectory()
input_file = Path(scratch.name, "input")
options = _get_parser().parse_args(
    [
        *("-model", model, "-src", str(input_file), "-output", os.devnull),
        *("-batch_size", batch_size, "-beam_size", "5", "-max_length", "100"),
    ]
)
ArgumentParser._get_all_transform_translate(options)
ArgumentParser.validate_translate_opts_dynamic(options)
translator = build_translator(options, report_score=False)


def with_threads(threads: int) -> Decode:
    def decode(lines: list[str]) -> list[str]:
        torch.set_num_threads(threads)
        # Batches of like length waste least.
        order = sorted(range(len(lines)), key=lambda index: len(lines[index].split()))
        input_file.write_text("".join(lines[index] + "\n" for index in order))
        batches = build_dynamic_dataset_iter(
            options, {}, translator.vocabs, task=CorpusTask.INFER, copy=True
        )
        _, outputs = translator._translate(IterOnDevice(batches, options.gpu))
        return [best for _, (best,) in sorted(zip(order, outputs, strict=True))]

    return decode


settings = [with_threads(1), with_threads(os.cpu_count() or 1)]
print(json.dumps(measure(settings, Path(sources).read_text().splitlines())))
