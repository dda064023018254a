"""The recipes for running text, from a user's file. Two steps teach nothing, so these test
what holds for any weights."""

import json

import numpy as np
import pytest
from PIL import Image

import d2tjax
from d2tjax import D2TError, recipes
from d2tjax.config.schema import Data
from d2tjax.data.example import Example, Source
from d2tjax.data.images import read_features
from d2tjax.runtime.seeing import seen
from tests.helpers import TINY

SETTINGS = TINY | {"train.steps": 2, "data.min_count": 1, "decode.beam_size": 2}
ROWS = [
    {"article": f"The {animal} of Ward {n} ate.", "text": f"{animal} ate"}
    for n, animal in enumerate(["fox", "hen", "owl"] * 4)
]


def train(recipe, rows, folder, **settings):
    file = folder / "rows.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    own = {key.replace("__", "."): value for key, value in settings.items()}
    return d2tjax.train(recipe, data=file, out=folder / "run", overrides=SETTINGS | own)


def exported(run, folder):
    d2tjax.export(run.folder.path, folder / "export")
    return d2tjax.load(folder / "export", {"devices": 1})


def logged(run):
    lines = map(json.loads, (run.folder.path / "log.jsonl").read_text().splitlines())
    return next(line for line in lines if line["event"] == "train")


def test_a_pointer_network_says_each_word_once_at_any_length(tmp_path):
    run = train("pointer-network", ROWS, tmp_path, decode__source_words="all")
    words = ["fox", "fox", *map(str, range(30))]
    assert sorted(run.generate([{"article": " ".join(words)}])[0].split()) == sorted(words)
    with pytest.raises(D2TError, match=r"row 1: decode.source_words=all takes 32 tokens"):
        run.generate([{"article": " ".join(words)}], {"decode.max_length": 9})


def test_knowledge_is_given_extracted_or_empty_and_can_be_copied(tmp_path):
    rows = [row | {"brand": "Acme|Zeta" * (n % 2)} for n, row in enumerate(ROWS)]
    settings = {"data__knowledge": "brand", "model__copy_head": "only", "data__second_tokens": 8}
    run = exported(train("multi-source-pointer", rows, tmp_path, **settings), tmp_path)
    new = [{"article": "The yak", "brand": "Unheard"}, {"article": "The", "brand": ""}]
    encoded = run.encode(run.read(new, run.config), run.config)
    assert [row.source.knowledge for row in encoded] == [("Unheard", "yak"), ()]
    texts = run.generate(new, {"decode.source_words": "all"})
    assert [sorted(text.split()) for text in texts] == [["The", "Unheard", "yak", "yak"], ["The"]]
    with pytest.raises(
        D2TError, match=r"row 1: its knowledge has more tokens than data.second_tokens"
    ):
        run.generate([{"article": "The", "brand": "a " * 9}])


def test_a_ranker_picks_among_the_retrieved_templates_of_an_export_too(tmp_path):
    settings = {"data__templates": 2, "stages__ranker__model__encoder__layers": 1}
    run = exported(train("biset", ROWS, tmp_path, **settings), tmp_path)
    new = [{"article": "An owl slept."}]
    assert run.derive(run.read(new, run.config))[0].source.template == "owl ate"
    assert run.generate(new)[0]
    assert list(recipes.load("biset", ["data.templates=null"]).stages) == ["main"]


def test_generation_needs_no_assistant_and_unlikelihood_joins_any_recipe(tmp_path):
    settings = {"loss__unlikelihood": 1, "loss__sequence_unlikelihood": 1, "loss__unwanted": "hen"}
    run = train("superae", ROWS, tmp_path, **settings)
    assert logged(run).keys() >= {"distance", "adversarial", "unlikelihood", "repeats", "unwanted"}
    assert "assistant" in run.stage_folder.read_weights(for_training=True)
    small = exported(run, tmp_path)
    assert "assistant" not in small.stage_folder.read_weights(for_training=True)
    assert small.generate(ROWS[:1])[0]


def test_questions_take_their_tags_from_the_file(tmp_path):
    rows = [row | {"Answer": row["text"].split()[0], "pos": "D N P N C V"} for row in ROWS]
    settings = {"data__tags": "answer,case,pos", "loss__supervised_switch": True}
    run = train("nqg", rows, tmp_path, **settings)
    assert run.features.fields == ("article",)
    one, other = run.generate_all([rows[0], rows[0] | {"Answer": "Ward"}])
    assert one.candidates[0].score != other.candidates[0].score


def test_image_features_are_found_beside_their_file_and_a_bad_one_names_its_row(tmp_path):
    for n in range(len(ROWS)):
        np.save(tmp_path / f"{n}.npy", np.random.RandomState(n).randn(2, 2, 5))
    rows = [row | {"image": f"{n}.npy"} for n, row in enumerate(ROWS)]
    run = train("multimodal", rows, tmp_path)

    def generate(*names):
        return run.generate_all(
            [ROWS[0] | {"image": name and str(tmp_path / name)} for name in names]
        )

    assert len({each.candidates[0].score for each in generate("0.npy", "1.npy")}) == 2
    np.savez(tmp_path / "other.npz", patches=np.ones((4, 5)), scene=np.ones(7))
    for name in ("torn.npy", "torn.jpg"):
        (tmp_path / name).write_text("no image")
    for name, message in {
        "": "it has no image",
        "gone.png": "cannot read the image .*gone.png",
        "torn.npy": "cannot read the image .*torn.npy",
        "torn.jpg": "cannot read the image .*no picture",
        "other.npz": "its image has 4 patches of 5 and a scene of 7",
    }.items():
        with pytest.raises(D2TError, match=f"row 2: {message}"):
            generate("0.npy", name)


def test_the_pretrained_vision_model_knows_a_photograph(tmp_path):
    from sklearn.datasets import load_sample_image

    Image.fromarray(load_sample_image("flower.jpg")).save(tmp_path / "flower.png")
    (example,) = seen([Example(Source((), image="flower.png"), folder=str(tmp_path))], Data())
    patches, scene = read_features(example.source.image)
    assert (patches.shape, scene.argmax()) == ((49, 2048), 985)  # ImageNet's daisy
