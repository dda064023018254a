"""Transformers' greedy texts, and its logits for the first few: MODEL INPUTS OUT."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

name, inputs, out = sys.argv[1:]
task = json.loads(Path(inputs).read_text())
tokeniser = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
# Before fine-tuning, T5 would say its sentinels, which d2tjax bars.
barred = sorted(set(tokeniser.all_special_ids) - {tokeniser.eos_token_id})
texts = []
with torch.no_grad():
    for start in range(0, len(task["texts"]), 20):
        batch = tokeniser(task["texts"][start : start + 20], padding=True, return_tensors="pt")
        ids = model.generate(**batch, max_new_tokens=task["limit"], suppress_tokens=barred)
        texts += tokeniser.batch_decode(ids, skip_special_tokens=True)
    forced = [
        model(input_ids=torch.tensor([source]), labels=torch.tensor([target])).logits[0].numpy()
        for source, target in task["pairs"]
    ]
np.save(out, np.concatenate(forced))
print(json.dumps(texts))
