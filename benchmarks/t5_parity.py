"""Against Transformers, on WebNLG: `python -m benchmarks.t5_parity MODEL_OR_RUN`.

A run is exported first. The inputs are 100 whose characters the vocabulary has.
"""

import json
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import d2tjax
from benchmarks.peers import program, run
from benchmarks.sides import WORKERS
from d2tjax.data.batch import PAD
from d2tjax.data.batching import source_batch
from d2tjax.data.datasets import Dataset
from d2tjax.data.lazy import spread
from d2tjax.evaluation.random_run import write_untrained_run
from d2tjax.pretrained.t5 import their_ids
from d2tjax.runtime.default import with_architecture
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.loading import load_network

_INPUTS, _FORCED, _LIMIT = 100, 10, 96


def main(name: str, scratch: Path) -> None:
    folder = RunFolder(name)
    if folder.exists():
        d2tjax.export(name, model := str(scratch / "export"), layout="huggingface")
    else:
        folder, model = RunFolder(scratch / "run"), name
        config = with_architecture("t5", {"model.pretrained": name, "checks": False})
        write_untrained_run(config, folder)
    settings = {"decode.precision": "float32", "decode.check": False, "decode.min_length": 0}
    ours = load_network(folder.path, settings | {"decode.max_length": _LIMIT})
    features, examples = ours.features, Dataset(ours.config.data, prepare=False).split("valid")
    pairs = zip(examples, ours.encode(examples, ours.config), strict=True)
    examples, rows = zip(*spread([p for p in pairs if not p[1].stand_ins], _INPUTS), strict=True)

    ids, forced = their_ids(len(features.tokens)), spread(rows, _FORCED)
    task = {
        "texts": [features.tokeniser.join(row.tokens[:-1]) for row in rows],
        "pairs": [(ids[row.ids].tolist(), ids[row.targets[0]].tolist()) for row in forced],
        "limit": _LIMIT,
    }
    (scratch / "task.json").write_text(json.dumps(task))
    files = scratch / "task.json", scratch / "logits.npy"
    done = run(program("transformers", "python"), WORKERS / "transformers_greedy.py", model, *files)

    predict = jax.jit(lambda params, *pair: ours.model.apply({"params": params}, *pair, None))
    logits = np.concatenate(
        [
            predict(ours.params, source_batch([r], 1, len(r.ids)), np.int32(r.targets[:1])).logits[
                0
            ]
            for r in forced
        ]
    )
    # T5 has one token for padding and for the beginning, and an export gives it the latter's row.
    shared = slice(PAD + 1, len(features.tokeniser.vocabulary) + 1)
    gap = np.abs(logits[:, shared] - np.load(files[1])[:, ids[shared]]).max()
    texts = [each.text for each in ours.decode(examples, ours.config)]
    unequal = [p for p in zip(texts, json.loads(done.output), strict=True) if p[0] != p[1].strip()]
    result = {"logit_gap": float(gap), "largest_logit": float(np.abs(logits[:, shared]).max())}
    result |= {"same": f"{len(texts) - len(unequal)}/{len(texts)}"}
    print(json.dumps(result | {"unequal": unequal}, indent=2, ensure_ascii=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
