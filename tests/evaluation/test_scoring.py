import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import d2tjax
from d2tjax import D2TError
from d2tjax.data import synthetic
from d2tjax.evaluation.outputs import escape, unescape
from d2tjax.evaluation.score_file import score_file
from tests.helpers import corpus_folder

ONE, TWO = "A is a small pub.", "B is a large inn."


@pytest.fixture
def bleu(tmp_path):
    references = tmp_path / "references.csv"
    references.write_text(f"mr,ref\nname[A],{ONE}\nname[B],{TWO}\nname[A],A pub.\n")

    def bleu(outputs):
        (tmp_path / "outputs").write_text(outputs)
        return score_file(tmp_path / "outputs", references)["bleu"]

    return bleu


@pytest.mark.parametrize(
    "outputs",
    [
        f"{ONE}\n{TWO}\n",
        f"\ufeff{ONE}\r\n{TWO}\r\n\r\n",
        f"{ONE}\n{TWO}\n{ONE}",
        f'MR\toutput\n"name[B]"\t{TWO}\nname[A]\t{ONE}\n',
        f"'name[A]'\t'{ONE}'\r\r\n'name[B]'\t'{TWO}'\r\r\n",
    ],
)
def test_every_layout_of_outputs_is_aligned(bleu, outputs):
    assert bleu(outputs) == pytest.approx(100)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (ONE, "1 lines, but the references have 2 distinct inputs in 3 rows"),
        ("a\nb\nc\n", "lines 1 and 3 differ"),
        ("MR\toutput\nname[A]\tx\n", "1 of 2 inputs.*line 3"),
        ("name[A]\tx\nname[C]\ty\n", r"line 2: the references have no input name\[C\]"),
    ],
)
def test_outputs_that_do_not_match_are_refused(bleu, outputs, message):
    with pytest.raises(D2TError, match=message):
        bleu(outputs)


@given(st.text("\\n\nab"))
def test_escaping_is_reversible_and_on_one_line(text):
    assert "\n" not in escape(text)
    assert unescape(escape(text)) == text


def test_bleu_is_the_challenges_for_every_published_system():
    corpus_folder("e2e")
    folder = corpus_folder("e2e_outputs")
    with (folder / "official_scores.tsv").open() as file:
        published = {
            row["file"]: 100 * float(row["BLEU"]) for row in csv.DictReader(file, delimiter="\t")
        }
    assert len(published) == 21
    ours = {name: score_file(folder / name, "e2e", metrics="bleu")["bleu"] for name in published}
    assert ours == pytest.approx(published, abs=0.0051)


def test_evaluate_equals_generate_then_score(trained, tmp_path):
    test, outputs = tmp_path / "test.csv", tmp_path / "outputs.txt"
    synthetic.write(test, 30, seed=5)
    outputs.write_text("\n".join(trained.generate(test)))
    result = d2tjax.evaluate(trained.folder.path, overrides={"data.test": str(test), "devices": 1})
    assert result == {"split": "test", **score_file(outputs, test)}
    assert result["bleu"] > 70


def test_evaluate_names_the_split_that_it_used_or_lacks(trained, tmp_path):
    assert d2tjax.evaluate(trained)["split"] == "valid"
    with pytest.raises(D2TError, match=r"no test split.*data\.test=FILE"):
        d2tjax.evaluate(trained, "test")
    synthetic.write(tmp_path / "other.csv", 100, seed=5)
    with pytest.raises(D2TError, match="has changed since training"):
        d2tjax.evaluate(trained, "dev", {"data.source": str(tmp_path / "other.csv")})
