"""Recipes through every way in: `python -m benchmarks.survey [--brief] SHAPE [RECIPE...]`.

Each is trained for a few steps on a made table, with nothing compiled, and then writes texts of a
forced length. The shape `paper` is the usual table at `size=paper`. What `build/survey` holds is
not measured again. `--brief` only trains and generates, on small batches, which is quick enough for
every recipe at every shape.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import made_inputs
from benchmarks.made_inputs import SHAPES, Shape
from benchmarks.peers import BUILD, Finished, run
from benchmarks.sides import WORKERS
from d2tjax import recipes
from d2tjax.config.resolve import stages_of
from d2tjax.config.schema import Config

DEFAULT, PAPER = "default", "paper"
_IS_BRIEF = "--brief" in sys.argv
_STEPS, _STEPS_LOGGED = (3, 1) if _IS_BRIEF else (8, 2)
_HEAVY_ROWS, _BRIEF_ROWS = 16, 8
_COLUMNS = {
    "prepare_s": "`prepare`, s",
    "train_s": "`train`, s",
    "train_compile_s": "Compiling",
    "tokens_per_s": "Tokens/s",
    "utilisation": "Utilisation, %",
    "train_gb": "GB",
    "first_row_s": "`generate` one row, s",
    "row_s": "Again",
    "rows_s": "All rows",
    "generate_gb": "GB",
    "evaluate_s": "`evaluate`",
    "sweep_s": "`sweep`",
    "api_row_ms": "Python: one row, ms",
    "api_texts_per_s": "Texts/s",
}


def _training_settings(config: Config, shape: Shape, is_paper: bool) -> list[str]:
    if config.model.decoder.kind == "template":
        return []
    words: list[str] = []
    own: dict[str, object] = {"steps": _STEPS, "log_every": _STEPS_LOGGED}
    if config.model.edits and shape == SHAPES["usual"]:
        # The teacher would write for thousands of made records, which a few steps never meet.
        own["variations"] = 0
    elif config.model.edits:
        # An untrained teacher writes every row to its limit. `transformer` shows that cost.
        words += ["teacher=none"]
    if any(stage.samples for stage in stages_of(config)):
        # Or the critic would have all the steps.
        words += ["stages.reward.train.critic_warmup=0", "stages.reward.train.critic_steps=1"]
    if is_paper:
        # The papers' batches are for accelerators.
        own |= {"batch_tokens": "null", "batch_size": 32}
    if _IS_BRIEF:
        own |= {"batch_tokens": "null", "batch_size": _BRIEF_ROWS, "buckets": 1}
    words += [f"train.{key}={value}" for key, value in own.items()]
    words += [f"data.vocabulary_size={shape.words}", "data.min_count=1"] * (shape.words > 10_000)
    return [*words, "data.max_source_tokens=8192", *["size=paper"] * is_paper]


def _rates(out: Path) -> dict[str, Any]:
    """Of the last stage's best steps, since the first ones wait for fresh memory."""
    log = out / "log.jsonl"
    entries = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    if not (steps := [each for each in entries if each["event"] == "train"]):
        return {}
    last = (each for each in steps if each["stage"] == steps[-1]["stage"])
    best = max(last, key=lambda each: each["utilisation"])
    return {
        "train_compile_s": sum(each["seconds"] for each in entries if each["event"] == "compile"),
        "tokens_per_s": best["tokens_per_second"],
        "utilisation": 100 * best["utilisation"],
    }


def measure(name: str, shape: Shape, is_paper: bool, scratch: Path) -> dict[str, Any]:
    recipe = [] if name == DEFAULT else [name]
    config, out = recipes.load(*recipe or [None]), scratch / "run"
    if _IS_BRIEF or is_paper or config.model.pretrained:
        shape = shape._replace(generated=_BRIEF_ROWS if _IS_BRIEF else _HEAVY_ROWS)
    train, many, one = (
        made_inputs.write(scratch / f"{seed}.jsonl", shape, count, config.data, seed)
        for seed, count in enumerate((shape.rows, shape.generated, 1))
    )
    cache = {"JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled")}

    def command(*words: object) -> Finished:
        return run(sys.executable, "-m", "d2tjax", *words, environment=cache)

    found = {"prepare_s": command("prepare", train).seconds}
    settings = [f"data.valid={one}", f"data.test={many}"]
    settings += _training_settings(config, shape, is_paper)
    trained = command("train", *recipe, "--data", train, "--out", out, *settings)
    found |= {"train_s": trained.seconds, "train_gb": trained.peak_gb} | _rates(out)

    forced = [f"decode.{end}_length={shape.tokens}" for end in ("min", "max")]
    forced *= config.model.writes
    if not _IS_BRIEF:
        found["first_row_s"] = command("generate", out, one, *forced).seconds
        found["row_s"] = command("generate", out, one, *forced).seconds
    generated = command("generate", out, many, *forced)
    found |= {"rows_s": generated.seconds, "generate_gb": generated.peak_gb}
    if _IS_BRIEF:
        return found
    found["evaluate_s"] = command("evaluate", out, *forced).seconds
    if config.model.writes:
        grid = f"decode.min_length={shape.tokens - 1},{shape.tokens}", forced[1]
        found["sweep_s"] = command("sweep", out, "--split", "test", *grid).seconds
    worker = sys.executable, WORKERS / "d2tjax_api.py"
    return found | json.loads(run(*worker, out, many, *forced, environment=cache).output)


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 20 else 1}f}"


def main(shape: str, *names: str) -> None:
    (home := BUILD / ("survey-brief" if _IS_BRIEF else "survey") / shape).mkdir(
        parents=True, exist_ok=True
    )
    # The extractor reads only box scores; `benchmarks.box_scores` has those.
    everything = [name for name in recipes.names() if not recipes.load(name).model.extracts]
    print("| Recipe |", " | ".join(_COLUMNS.values()), "|\n" + "|---" * (len(_COLUMNS) + 1) + "|")
    for name in names or (DEFAULT, *everything):
        if not (file := home / f"{name}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                own = SHAPES["usual" if shape == PAPER else shape]
                file.write_text(json.dumps(measure(name, own, shape == PAPER, Path(scratch))))
        found = json.loads(file.read_text())
        print(f"| `{name}` |", " | ".join(_cell(found.get(k)) for k in _COLUMNS), "|", flush=True)


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--brief"))
