"""Train on a synthetic corpus, then describe and score records that the model has not seen."""

import tempfile
from pathlib import Path

import d2tjax
from d2tjax.data import synthetic

SETTINGS = {"train.min_steps": 400, "train.epochs": 1, "train.batch_size": 32, "train.buckets": 1}

with tempfile.TemporaryDirectory() as folder:
    print("The corpus is synthetic: 2,000 made-up cafés, with texts written by a template.\n")
    synthetic.write(Path(folder, "cafes.csv"), 2000)
    run = d2tjax.train(data=Path(folder, "cafes.csv"), out=Path(folder, "run"), overrides=SETTINGS)

    records = synthetic.rows(200, seed=1)
    references = [record.pop("text") for record in records]
    texts = run.generate(records)

for record, text in zip(records[:5], texts, strict=False):
    print("\n" + ", ".join(f"{field}: {value}" for field, value in record.items() if value))
    print(f"  -> {text}")
scores = d2tjax.score(texts, references)
print(f"\n{len(texts)} new records: BLEU {scores['bleu']:.1f}, chrF {scores['chrf']:.1f}")
