import csv
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import d2tjax
from d2tjax import D2TError
from d2tjax.data import synthetic
from d2tjax.evaluation.outputs import escape, read_outputs, unescape
from d2tjax.evaluation.score_file import read_references, score_file
from d2tjax.metrics import Scorer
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


def published(name, delimiter):
    corpus_folder("e2e")
    folder = corpus_folder("e2e_outputs")
    with (folder / name).open() as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    assert len(rows) == 21
    return {folder / next(iter(row.values())): row for row in rows}


def e2e_scores(files, metrics):
    examples, convention = read_references("e2e", None, None)
    scorer = Scorer.of(examples, metrics, convention)
    return {file: scorer(read_outputs(file, examples)) for file in files}


def test_scores_are_the_challenges_for_every_published_system_with_no_java_or_perl(monkeypatch):
    """github.com/tuetschek/e2e-metrics/issues/3, github.com/GEM-benchmark/GEM-metrics/issues/27"""
    monkeypatch.setenv("PATH", "")
    official = published("official_scores.tsv", "\t")
    for file, ours in e2e_scores(official, None).items():
        theirs = official[file]
        assert ours["inputs"] == 630
        assert (f"{ours['bleu'] / 100:.4f}", f"{ours['nist']:.4f}") == (
            theirs["BLEU"],
            theirs["NIST"],
        )
        assert ours["rouge_l"] == pytest.approx(100 * float(theirs["ROUGE_L"]), abs=0.05)
        assert ours["cider"] == pytest.approx(float(theirs["CIDEr"]), abs=0.005)
    with pytest.raises(D2TError, match="meteor needs Java"):
        e2e_scores([], "meteor")


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor_is_the_challenges():
    """github.com/huggingface/evaluate/issues/115"""
    official = published("official_scores.tsv", "\t")
    for file, ours in e2e_scores(list(official)[:2], "meteor").items():
        assert ours["meteor"] == pytest.approx(100 * float(official[file]["METEOR"]), abs=0.05)
        assert "meteor:1.5" in ours["signatures"]["meteor"]


def test_slot_errors_are_close_to_the_reference_scripts():
    theirs = published("slot_errors_computed.csv", ",")
    gaps = {
        file.stem: abs(ours["ser"] - 100 * float(theirs[file]["semerr"]))
        for file, ours in e2e_scores(theirs, "ser").items()
    }
    assert sum(gaps.values()) / len(gaps) <= 0.5
    assert max(gaps["tgen"], gaps["slug"], gaps["tuda"]) <= 0.3


def test_totto_is_scored_as_its_own_script_does():
    folder = corpus_folder("totto")
    for references in ("totto", folder / "dev_sample.jsonl"):
        result = score_file(folder / "output_sample.txt", references)
        assert round(result["bleu"], 1) == 45.5
        parent = [round(result[f"parent{part}"], 2) for part in ("_precision", "_recall", "")]
        assert parent == [76.11, 43.83, 53.34]


def test_samples_need_not_match_the_references_in_number(tmp_path, cafes):
    (tmp_path / "samples.txt").write_text("a b a b a\nc d\n")
    result = score_file(tmp_path / "samples.txt", cafes, metrics="distinct_1,repetition_2")
    assert (result["distinct_1"], result["repetition_2"]) == pytest.approx((400 / 7, 25))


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


def test_a_file_in_the_place_of_e2es_split_is_not_held_to_its_values(tmp_path):
    (tmp_path / "own.csv").write_text("food,text\nThai,It is Thai.\n")
    assert read_references("e2e", "test", {"data.test": str(tmp_path / "own.csv")})[1] == "plain"
