"""RotoWire's figures: `python -m benchmarks.box_scores EXTRACTOR SPLIT [RUN ...]`."""

import json
import os
import sys
from pathlib import Path

import d2tjax
from d2tjax.config.schema import Data
from d2tjax.data.datasets import Dataset
from d2tjax.data.games import Game, Relation
from d2tjax.metrics import Scorer
from d2tjax.metrics.relations import Matcher
from d2tjax.runtime.loading import load_extractor

FOLDER = Path(os.environ["D2TJAX_CORPORA"]).expanduser() / "rotowire"
_PUBLISHED = ("template", "ed_cc", "hier", "macro")
# The official validation games that the corpus at hand lacks.
_ABSENT = {"valid": {119, 176, 355, 385, 596}, "test": set()}


def published_tuples(split: str) -> list[list[Relation]]:
    """What the authors' extractor found in the gold summaries. An empty line opens each game."""
    games: list[list[Relation]] = []
    name = f"roto-gold-{split.removesuffix('id')}.h5-tuples.txt"
    for line in (FOLDER / "tuples" / name).read_text().splitlines():
        if line.strip():
            entity, number, field = line.split("|")
            games[-1].append(Relation(entity, int(number), field))
        else:
            games.append([])
    return [game for number, game in enumerate(games) if number not in _ABSENT[split]]


def main(path: str, split: str, *runs: str) -> None:
    extractor = load_extractor(path)
    assert extractor is not None
    examples = Dataset(Data(source="rotowire"), prepare=False).split(split)
    gold, games = [e.references[0] for e in examples], [Game(e.source) for e in examples]
    matcher, tuples = Matcher(games), published_tuples(split)
    counts = [
        matcher.compare(found, tuples[example.rows[0]])
        for found, example in zip(extractor.relations(gold, games), examples, strict=True)
    ]
    found, _, published, _ = map(sum, zip(*counts, strict=True))
    print(f"published tuples found: {100 * found / published:.1f}%")

    outputs = {"gold": gold}
    for name in _PUBLISHED if split == "test" else ():
        outputs[f"published {name}"] = (FOLDER / "outputs" / f"{name}.txt").read_text().splitlines()
    for run in map(d2tjax.load, runs):
        outputs[run.folder.path.name] = [each.text for each in run.decode(examples, run.config)]
    scorer = Scorer.of(examples, None, "box-scores", extractor)
    for name, texts in outputs.items():
        scores = {k: round(v, 2) for k, v in scorer(texts).items() if isinstance(v, float)}
        print(name, json.dumps(scores), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
