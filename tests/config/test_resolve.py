from pathlib import Path

import pytest
import yaml

from d2tjax import D2TError, recipes
from d2tjax.config.resolve import known_keys, stages_of

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text("utf-8")


@pytest.mark.parametrize("name", recipes.names())
@pytest.mark.parametrize("size", [[], ["size=paper"]])
def test_a_printed_recipe_loads_as_itself(name, size, tmp_path):
    config = recipes.load(name, size * (name != "template"))
    file = tmp_path / "printed.yaml"
    file.write_text(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    assert recipes.load(str(file)) == config


def test_values_are_typed_by_the_schema():
    words = ["train.learning_rate=1e-3", "data.target=no", "data.ignore=a,007", "train.steps=null"]
    config = recipes.load("pointer-generator", words)
    assert config.train.learning_rate == 0.001
    assert (config.data.target, config.data.ignore) == ("no", ("a", "007"))
    assert config.train.steps is None


def test_nested_and_dotted_overrides_agree():
    assert recipes.load("pointer-generator", {"train": {"steps": 3}}) == recipes.load(
        "pointer-generator", ["train.steps=3"]
    )


def test_a_new_kind_keeps_the_settings_that_still_apply():
    assert (
        recipes.load("seq2seq", ["size=paper", "model.encoder.kind=gru"]).model.encoder.size == 1000
    )
    changed = recipes.load("seq2seq", ["model.decoder.heads=2", "model.decoder.kind=transformer"])
    assert changed.model.decoder.heads == 2


def test_a_file_can_extend_a_recipe(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("extends: transformer\nsize: medium\nmodel: {copying: true}\n")
    model = recipes.load(str(file)).model
    assert (model.copying, model.embedding) == (True, 256)


def test_a_file_may_not_set_what_has_no_effect(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("extends: seq2seq\ndecode: {top_p: 0.9}\n")
    with pytest.raises(D2TError, match=r"decode\.top_p would have no effect"):
        recipes.load(str(file))


def test_epochs_that_are_asked_for_are_not_stretched():
    assert recipes.load("pointer-generator").train.min_steps > 0
    assert recipes.load("pointer-generator", ["train.epochs=1"]).train.min_steps == 0
    assert (
        recipes.load("pointer-generator", ["train.min_steps=9", "train.epochs=1"]).train.min_steps
        == 9
    )


def test_the_documented_recipe_loads(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(PAGE.split("```yaml")[1].split("```")[0])
    stages = stages_of(recipes.load(str(file)))
    assert [(s.name, s.model.decoder.coverage) for s in stages] == [
        ("main", False),
        ("coverage", True),
    ]


def test_steps_cap_every_stage():
    def caps(*words):
        return [
            s.train.steps
            for s in stages_of(recipes.load("pointer-generator", ["size=paper", *words]))
        ]

    assert caps() == [None, 3000]
    assert caps("train.steps=10") == [10, 10]
    assert caps("train.steps=5000") == [5000, 3000]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train.stpes=3"], "did you mean train.steps"),
        (["trian.steps=3"], "did you mean train.steps"),
        (["beam_size=3"], "did you mean decode.beam_size"),
        (["model.decoder.heads=2"], "does not apply to model.decoder.kind=lstm"),
        (["model.decoder.kind=cnn"], "model.decoder"),
        (["model.decoder.kind=transformer", "model.decoder.heads=3"], "must divide"),
        (["train.steps=many"], "train.steps=many"),
        (["train.learning_rate=nan"], "train.learning_rate"),
        (["decode.temperature=0.5"], "needs decode.search=sample"),
        (["decode.search=greedy", "decode.beam_size=3"], "needs decode.search=beam"),
        (["model.copying=false", "loss.hide_rate=0.1"], "needs model.copying=true"),
        (["train.batch_tokens=900", "train.batch_size=8"], "train.batch_tokens"),
        (["size=paper", "loss.coverage=2", "stages.main.loss.coverage=0"], "every stage sets"),
        (["stages.main.train.stpes=1"], "stages.main.train.stpes"),
        (["stages.main.component=other"], "generator"),
        (["data.knowledge=brand"], "needs model.decoder.attention=multi_source"),
        (["data.templates=2", "model.decoder.attention=modality"], "only one of"),
        (["model.decoder.weighted_read=true"], "model.copy_head=copynet"),
        (["data.tags=case"], "data.delexicalise="),
        (["size=huge"], "paper"),
        (["steps"], "key=value"),
    ],
)
def test_bad_settings_are_named(words, message):
    with pytest.raises(D2TError, match=message):
        recipes.load("pointer-generator", words)


def test_every_key_is_documented():
    leaves = {
        key.replace("model.encoder", "").replace("model.decoder", "").lstrip(".")
        for key in known_keys()
    }
    assert [key for key in sorted(leaves - {""}) if f"`{key}`" not in PAGE] == []
