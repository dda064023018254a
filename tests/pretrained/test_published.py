"""The published models, loaded by name."""

import functools
import http.server
import threading

import jax
import numpy as np
import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st

import d2tjax
from d2tjax import D2TError
from d2tjax.config.schema import Data
from d2tjax.data.batch import UNKNOWN
from d2tjax.data.batching import source_batch
from d2tjax.data.files import read_mappings
from d2tjax.data.learning import learn_features
from d2tjax.data.tokenisers import RESERVED, tidy
from d2tjax.models.build import build_model
from d2tjax.pretrained.files import ModelFiles
from d2tjax.pretrained.t5 import their_ids
from d2tjax.runtime.default import with_architecture
from d2tjax.runtime.warm_start import first_features, fresh_params
from tests.t5 import plain_logits

T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"


@functools.cache
def pretrained(name):
    config = with_architecture("t5", {"model.pretrained": name})
    return config, first_features(config)


def encoded(rows, name=T5):
    """The first row, by features that were learned from the last."""
    (config, base), examples = pretrained(name), read_mappings(rows, Data(), targets=True)
    features = learn_features(examples[-1:], config.data, base)
    return features, features.encode(examples[0], config.data)


@pytest.mark.parametrize("name", [T5, FLAN])
def test_the_logits_are_those_of_t5_written_out_plainly(name):
    text = "Das Haus ist wunderbar. " * 4
    row = {"translate English to German": "The house is wonderful. " * 30, "text": text}
    features, row = encoded([row], name)
    model = build_model(pretrained(name)[0].model, features)
    inputs = source_batch([row], 1, len(row.ids) + 3), np.int32(row.targets), None
    (logits,) = jax.jit(model.apply)({"params": fresh_params(model, features, 0)}, *inputs).logits
    ids = their_ids(len(features.tokens))
    plain = plain_logits(ModelFiles(name), ids[row.ids], ids[row.targets[0]])
    np.testing.assert_allclose(logits[:, : len(ids)], plain[:, ids], atol=1e-4)
    assert features.decode(logits[:4].argmax(-1).tolist(), row) == "Das Haus ist wunderbar"


@given(st.text(st.sampled_from("a é\n▁<>/s½ñ北{🙂") | st.characters()))
def test_any_text_survives_the_tokeniser(text):
    text, tokeniser = RESERVED.sub("", text), pretrained(T5)[1].tokeniser
    assert tokeniser.join(tokeniser.split(text)) == tidy(text)


def test_characters_that_the_vocabulary_lacks_come_out_right():
    name = "Ñandú où ½ 北京 </s>"
    rows = [{"name": own, "text": f"{own}\n{{open}}"} for own in (name, "Aroma")]
    features, row = encoded(rows)
    assert UNKNOWN not in row.ids + row.targets[0]
    assert max(row.ids) < features.vocabulary_size
    assert features.decode(row.targets[0][:-1], row) == rows[0]["text"]


@pytest.mark.parametrize(
    ("cells", "written"),
    [
        ({"name": "Aroma", "price_range": "low"}, "name: Aroma | price range: low"),
        ({"t": [["A", "is in", "B"], ["B", "has", "C"]]}, "• A | is in | B • B | has | C"),
        ({"day": "1", "t": [{"a": "x"}, {"a": "y"}]}, "day: 1 • t.a: x • t.a: y"),
    ],
)
def test_a_table_is_written_out_by_the_documented_rule(cells, written):
    features, row = encoded([cells | {"text": "x"}])
    assert features.decode(row.ids[:-1], row) == written


class NoSuchModel(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()


def test_a_model_that_cannot_be_had_is_named_before_training(cafes, tmp_path, monkeypatch):
    def refused(name, message):
        with pytest.raises(D2TError, match=f"model.pretrained={name}: .*{message}"):
            d2tjax.train(
                "t5", data=cafes, out=tmp_path / "run", overrides={"model.pretrained": name}
            )
        assert not (tmp_path / "run").exists()

    (tmp_path / "config.json").write_text('{"model_type": "bart"}')
    refused(str(tmp_path), "its architecture is 'bart', and not T5")
    refused("./no/such/folder", "neither a folder nor a name")
    with http.server.HTTPServer(("127.0.0.1", 0), NoSuchModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        refused("ours/t6", "has no such model")
        server.shutdown()
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    refused("ours/t6", "cannot be reached")
