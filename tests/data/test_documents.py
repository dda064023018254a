"""Tags, knowledge, templates and Chinese words."""

import bm25s
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2tjax import D2TError, recipes
from d2tjax.config.schema import Data
from d2tjax.data import retrieval
from d2tjax.data.documents import shortened
from d2tjax.data.example import Example, Record, Source
from d2tjax.data.features import Features
from d2tjax.data.files import read_mappings
from d2tjax.data.knowledge import Extractor, learn_knowledge
from d2tjax.data.learning import learn_features, with_extras
from d2tjax.data.retrieval import Retriever
from d2tjax.data.tagging import tagged
from d2tjax.data.tokenisers import ChineseWords, tidy
from d2tjax.storage import locate

PASSAGE = "Ann met  Annabel Lee, and Ann left."
ASKED = Data(answer="answer", answer_start="start", tags="answer,pos", delexicalise=())


def document(text, summary="x"):
    return Example(Source((Record("article", text),)), (summary,), place="row 1")


def spans(example, kind):
    return [(tag.label, tag.start, tag.text) for tag in example.source.tags if tag.kind == kind]


def asked(**cells):
    row = {"passage": PASSAGE, "answer": "Ann", "pos": "N V N N O N V"} | cells
    return read_mappings([row], ASKED)[0]


def test_an_answer_is_its_first_whole_mention_or_the_one_at_its_offset():
    assert spans(asked(answer="ann"), "answer") == [("", 0, "Ann")]
    assert spans(asked(start=PASSAGE.rindex("Ann")), "answer") == [("", 25, "Ann")]
    assert asked(start="26.0").source == asked(start=26).source
    assert spans(asked(note="x" * 99), "pos") == spans(asked(), "pos")
    assert asked().source.key != asked(answer="Lee").source.key
    assert asked().source.records == (Record("passage", tidy(PASSAGE)),)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"answer": "Bob"}, "row 1: the answer 'Bob' is not in its passage"),
        ({"start": 1}, "row 1: the answer 'Ann' does not start at character 1"),
        ({"pos": ["N", "V"]}, "row 1: 'pos' has 2 tags for 7 tokens"),
    ],
)
def test_a_row_that_does_not_fit_is_named(cells, message):
    with pytest.raises(D2TError, match=message):
        asked(**cells)


@pytest.mark.parametrize("tokeniser", ["word", "subword", "character"])
def test_tags_stay_with_their_words_whatever_the_tokens(tokeniser):
    settings = {"data.tokeniser": tokeniser, "data.vocabulary_size": 24, "data.min_count": 1}
    config = recipes.load("nqg", settings | {"data.linearise": "names"})
    examples = tagged([asked(answer="Annabel Lee")._replace(references=("Who?",))], config.data)
    features = with_extras(learn_features(examples, config.data), examples, config)
    assert Features.from_json(features.to_json()) == features
    row = features.encode(examples[0], config.data)

    def words(column, *labels):
        numbers = [features.extras.tags[column].index(label) for label in labels]
        return features.decode(np.array(row.ids)[np.isin(row.layout[:, 5 + column], numbers)], row)

    assert words(0, "B ", "I ") == "Annabel Lee"
    assert "Annabel".startswith(words(0, "B "))
    assert words(1, "B title", "I title").replace(" ", "") == "AnnAnnabelLeeAnn"
    with pytest.raises(D2TError, match="row 1: it has no answer"):
        features.encode(
            examples[0]._replace(source=examples[0].source._replace(tags=())), config.data
        )


def test_a_tagger_gives_parts_of_speech_and_entities(tmp_path):
    spacy = pytest.importorskip("spacy")
    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler").add([[{"LOWER": "met"}]], {"TAG": "VBD"})
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "Annabel Lee"}])
    pipeline.to_disk(tmp_path)
    (english,) = tagged([asked()], Data(tagger=str(tmp_path)))
    assert ("VBD", 4, "met") in spans(english, "pos")
    assert spans(english, "entity") == [("PERSON", 8, "Annabel Lee")]
    (chinese,) = tagged([document("我在北京")], Data(tagger="jieba"))
    assert spans(chinese, "entity") == [("ns", 2, "北京")]
    with pytest.raises(D2TError, match=r"data.tagger=nothing is neither"):
        tagged([asked()], Data(tagger="nothing"))


def test_a_text_is_cut_only_where_asked_and_never_through_its_answer():
    (cut,) = shortened([asked()._replace(references=("a, b c",))], Data(cut_source=5, cut_target=3))
    assert (cut.source.records[0].value, cut.references) == ("Ann met Annabel Lee,", ("a, b",))
    assert spans(cut, "answer") == [("", 0, "Ann")]
    with pytest.raises(D2TError, match=r"row 1: the answer lies past data.cut_source=5"):
        shortened([asked(answer="left")], Data(cut_source=5))


@given(st.lists(st.sampled_from(["高血压", "能", "B超", " ", "，", "3.5", "the mill", "\n"])))
def test_chinese_words_lose_nothing_and_add_no_space(pieces):
    text, tokeniser = tidy("".join(pieces)), ChineseWords()
    tokens = tokeniser.split(text)
    assert tokeniser.join(tokens) == text
    assert " " not in tokeniser.join([token for token in tokens[::-1] if " " not in token])


def test_chinese_is_read_by_word_or_by_character():
    examples = [document("高血压能吃党参吗", "高血压能吃党参吗")]
    assert "高血压" in learn_features(examples, Data(tokeniser="chinese")).tokens
    assert learn_features(examples, Data(tokeniser="auto")).tokeniser_kind == "character"


def learned(**settings):
    random = np.random.RandomState(0)
    themes = [[f"{theme}{n}" for n in range(12)] for theme in ("oven", "goal")]
    texts = [" ".join(["the", *random.choice(themes[n % 2], 5)]) for n in range(200)]
    return learn_knowledge(list(map(document, texts)), Data(**settings))


def extractor(**settings):
    return Extractor(learned(**settings))


def test_terms_are_ranked_by_their_topic():
    themes = learned()._replace(lexicon=(("goal1",), ("oven1",)), most=1)
    for theme in ("goal", "oven"):
        text = "goal1 oven1 " + " ".join(f"{theme}{n}" for n in range(2, 12))
        assert Extractor(themes)(document(text).source) == [f"{theme}1"]


def test_keywords_are_central_and_not_common():
    found = extractor(extract="keywords").keywords("the Hub aa bb hub cc dd hub ee the ff hub")
    assert max(found, key=found.get) == "Hub" and "the" not in found


def test_terms_come_from_a_graph(tmp_path):
    file = tmp_path / "graph.csv"
    file.write_text("Subject;Predicate;Object\ngoal1;is;New York\n高血压;is;oven9\nnew;is;x\n")
    extract = extractor(lexicon=str(file))
    assert extract(document("new york").source) == ["New York"]
    found = extract(document("goal1, 我有高血压").source)
    assert set(found) == {"goal1", "New York", "高血压", "oven9"}
    file.write_text("term\n")
    with pytest.raises(D2TError, match="has no terms"):
        extractor(lexicon=str(file))
    file.write_text("name,kind\na,b\n")
    with pytest.raises(D2TError, match="line 2: a lexicon needs the column term"):
        extractor(lexicon=str(file))


def test_retrieval_ranks_training_texts_but_never_an_input_s_own(tmp_path):
    texts = {
        "red fox runs": "a",
        "Red fox runs!": "b",
        "red fox sits": "c",
        "red hen sits": "d",
        "?": "e",
    }
    retriever = Retriever.of([document(*pair) for pair in texts.items()])
    for name, content in retriever.files().items():
        (tmp_path / name).write_bytes(content)
    for each in (retriever, Retriever.read(locate(tmp_path))):
        fox, hen, unheard = (document(text).source for text in ("red fox runs", "a hen", "unheard"))
        assert each([fox], 9) == [["c", "d", "e"]]
        assert each([hen, unheard], 2) == [["d", "a"], ["a", "b"]]


def test_retrieval_ranks_as_the_library_scores():
    random = np.random.RandomState(0)
    texts = [random.choice(list("abcdefghijkl"), random.randint(1, 7)).tolist() for _ in range(150)]
    train = [document(" ".join(words), str(row)) for row, words in enumerate(texts)]
    library = bm25s.BM25()
    library.index(texts, show_progress=False)
    found = Retriever.of(train)([each.source for each in train], 5)
    for words, rows in zip(texts, found, strict=True):
        scores = library.get_scores(words)
        scores[[sorted(other) == sorted(words) for other in texts]] = -1
        np.testing.assert_allclose(scores[list(map(int, rows))], np.sort(scores)[:-6:-1], 1e-5)


def test_a_common_word_finds_only_the_inputs_where_it_weighs_most(monkeypatch):
    monkeypatch.setattr(retrieval, "_ROWS_OF_A_WORD", 2)
    texts = "hen", "red old fox runs", "red fox", "red old cat", "red dog"
    retriever = Retriever.of([document(text, text) for text in texts])
    assert retriever([document("red").source], 3) == [["red fox", "red dog", "hen"]]
