"""Time Transformers' training steps, in the faster of float32 and bfloat16: MODEL BATCHES."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

_IGNORED, _TRIAL_STEPS = -100, 2

name, file = sys.argv[1:]
# It has dropout in more places than d2tjax, so it is spared all of it.
model = transformers.T5ForConditionalGeneration.from_pretrained(name, dropout_rate=0.0).train()
optimiser = transformers.Adafactor(model.parameters(), lr=1e-3, relative_step=False)
batches = [
    [
        pad_sequence(list(map(torch.tensor, side)), batch_first=True, padding_value=padding)
        for side, padding in zip(batch, (0, _IGNORED), strict=True)
    ]
    for batch in json.loads(Path(file).read_text())
]


def rate(steps: list[list[torch.Tensor]], in_bfloat16: bool) -> float:
    started = time.perf_counter()
    for source, target in steps:
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            loss = model(source, source != 0, labels=target, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return sum(int((t != _IGNORED).sum()) for _, t in steps) / (time.perf_counter() - started)


trials = {own: max(rate(batches[:_TRIAL_STEPS], own) for _ in range(2)) for own in (False, True)}
in_bfloat16 = max(trials, key=trials.__getitem__)
print(json.dumps({"value": rate(batches, in_bfloat16), "bfloat16": in_bfloat16}))
