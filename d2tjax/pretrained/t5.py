"""T5 as Transformers saves it, and as settings and weights of our own Transformer."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util

from d2tjax.config.parts import Model, Transformer
from d2tjax.data.batch import BEGIN, END, UNKNOWN
from d2tjax.data.features import PRETRAINED, Features
from d2tjax.data.pieces import Pieces
from d2tjax.data.tokenisers import SPECIAL_TOKENS
from d2tjax.errors import D2TError
from d2tjax.pretrained.files import CONFIG, TOKENISER, WEIGHTS, ModelFiles
from d2tjax.seams import Params

_SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_SPECIAL_IDS = [0, 2, 0, 1]
"""T5's for `SPECIAL_TOKENS`. Its decoder starts from padding."""
_FIXED = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}
_FIXED_NORM = {"layer_norm_epsilon": 1e-6}
_SIZES = {
    "num_heads": ("heads", 8),
    "d_kv": ("head_size", 64),
    "d_ff": ("feed_forward", 2048),
    "relative_attention_num_buckets": ("relative_buckets", 32),
    "relative_attention_max_distance": ("relative_distance", 128),
}
"""Our key for each of theirs, and their default."""
_ACTIVATIONS = {"relu": "relu", "gated-gelu": "gated_gelu"}
_EMBEDDINGS, _OUTPUT = "shared.weight", "lm_head.weight"


def architecture(files: ModelFiles) -> dict[str, Any]:
    """As dotted settings."""
    saved = files.json(CONFIG)
    if saved.get("model_type") != "t5":
        raise files.error(f"its architecture is {saved.get('model_type')!r}, and not T5")
    activation = saved.get("feed_forward_proj", "relu")
    odd = [key for key, own in (_FIXED | _FIXED_NORM).items() if saved.get(key, own) != own]
    for key in odd + ["feed_forward_proj"] * (activation not in _ACTIVATIONS):
        raise files.error(f"a T5 with {key}={saved[key]} is not supported")
    part = {ours: saved.get(theirs, default) for theirs, (ours, default) in _SIZES.items()}
    part |= {"kind": "transformer", "norm": "rms", "bias": False}
    part |= {"activation": _ACTIVATIONS[activation], "layers": saved.get("num_layers", 6)}
    settings = {f"model.{side}.{k}": v for side in ("encoder", "decoder") for k, v in part.items()}
    # Transformers 5 saves every T5 as tied, and keeps the truth under another key.
    is_tied = saved.get("scale_decoder_outputs", saved.get("tie_word_embeddings") is not False)
    return settings | {
        "model.decoder.layers": saved.get("num_decoder_layers") or part["layers"],
        "model.embedding": saved.get("d_model", 512),
        "model.tied": is_tied,
    }


def first_features(files: ModelFiles, linearise: str) -> Features:
    """Its vocabulary, to which the data may add."""
    description = json.dumps(files.json(TOKENISER), ensure_ascii=False, separators=(",", ":"))
    try:
        pieces = Pieces(description).vocabulary[len(_SPECIAL) :]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise files.error(f"{TOKENISER} holds no SentencePiece vocabulary ({error})") from error
    return Features(
        (), (), PRETRAINED, description, (*SPECIAL_TOKENS, *pieces), linearise=linearise
    )


def their_ids(count: int) -> np.ndarray:
    """T5's id for each of our first `count`."""
    return np.r_[_SPECIAL_IDS, len(_SPECIAL) : count - 1]


class _Link(NamedTuple):
    """One weight of ours is these of theirs, transposed and side by side."""

    ours: str
    theirs: list[str]
    first_scale: float = 1.0


def _links(config: Model) -> Iterator[_Link]:
    for side, part in (("encoder", config.encoder), ("decoder", config.decoder)):
        assert isinstance(part, Transformer) and part.head_size
        # T5 has no scale in its attention, so ours is undone in the queries.
        scale, last = part.head_size**0.5, 1 if side == "encoder" else 2
        expand = ["wi"] if part.activation == "relu" else ["wi_0", "wi_1"]
        own, memory, dense = "0.SelfAttention.", "1.EncDecAttention.", f"{last}.DenseReluDense."
        block = [
            _Link("norms_0/scale", ["0.layer_norm"]),
            _Link("self_input/kernel", [own + name for name in "qkv"], scale),
            _Link("self_output/kernel", [own + "o"]),
            _Link("norms_2/scale", [f"{last}.layer_norm"]),
            _Link("expand/kernel", [dense + name for name in expand]),
            _Link("contract/kernel", [dense + "wo"]),
        ]
        if side == "decoder":
            block += [
                _Link("norms_1/scale", ["1.layer_norm"]),
                _Link("memory_query/kernel", [memory + "q"], scale),
                _Link("memory_input/kernel", [memory + "k", memory + "v"]),
                _Link("memory_output/kernel", [memory + "o"]),
            ]
        for layer in range(part.layers):
            for ours, theirs, factor in block:
                names = [f"{side}.block.{layer}.layer.{name}.weight" for name in theirs]
                yield _Link(f"{side}/blocks_{layer}/{ours}", names, factor)
        yield _Link(f"{side}/norm/scale", [f"{side}.final_layer_norm.weight"])
        bias = f"{side}.block.0.layer.{own}relative_attention_bias.weight"
        yield _Link(f"{side}/relative/table", [bias])


def _tables(config: Model) -> list[_Link]:
    """We scale embeddings up on the way in, where T5 scales a tied output down."""
    words = _Link("words/table", [_EMBEDDINGS], config.embedding**-0.5)
    return [words] if config.tied else [words, _Link("output/kernel", [_OUTPUT])]


def read_weights(files: ModelFiles, config: Model, features: Features, like: Params) -> Params:
    """Those of `like` that T5 has."""
    tensors, shapes = files.tensors(), traverse_util.flatten_dict(like, sep="/")
    tensors.setdefault(_OUTPUT, tensors.get(_EMBEDDINGS, np.zeros(0)))
    own = _pretrained_tokens(features)
    weights = {}
    for link in (*_tables(config), *_links(config)):
        if lacking := [name for name in link.theirs if name not in tensors]:
            raise files.error(f"its weights lack {lacking[0]}")
        first, *rest = (tensors[name].T for name in link.theirs)
        try:
            if link.theirs[0] in (_EMBEDDINGS, _OUTPUT):
                first = _grown(first[:, their_ids(own)], features)
            value = np.concatenate([first * np.float32(link.first_scale), *rest], -1)
            weights[link.ours] = np.ascontiguousarray(value).reshape(shapes[link.ours].shape)
        except (ValueError, IndexError) as error:
            raise files.error(f"{link.theirs[0]} does not fit {CONFIG} or {TOKENISER}") from error
    return traverse_util.unflatten_dict(weights, sep="/")


def _pretrained_tokens(features: Features) -> int:
    assert isinstance(features.tokeniser, Pieces)
    return len(features.tokeniser.vocabulary) + 1


def _grown(table: np.ndarray, features: Features) -> np.ndarray:
    """New tokens lie around the mean, where no logit stands out, and unused ids lie on it."""
    mean, new = table.mean(1, keepdims=True), len(features.tokens) - table.shape[1]
    noise = np.random.RandomState(0).normal(size=(len(table), new)) * table.std(1, keepdims=True)
    unused = mean.repeat(features.vocabulary_size - len(features.tokens), 1)
    return np.concatenate([table, mean + noise / 2, unused], 1, dtype=np.float32)


def written(config: Model, features: Features, params: Params) -> dict[str, bytes | str]:
    """The content of each file of a folder that Transformers loads."""
    weights, tensors = traverse_util.flatten_dict(params, sep="/"), {}
    for link in (*_tables(config), *_links(config)):
        value = np.asarray(weights.pop(link.ours))
        value = value[0] if value.ndim == 3 else value
        if link.theirs[0] in (_EMBEDDINGS, _OUTPUT):
            value = value[:, np.r_[BEGIN, END, UNKNOWN, END + 1 : len(features.tokens)]]
        first, *rest = np.split(value, len(link.theirs), -1)
        for name, own in zip(link.theirs, [first / link.first_scale, *rest], strict=True):
            tensors[name] = np.ascontiguousarray(own.T)
    if weights:
        raise D2TError(f"Transformers' T5 has no place for this run's {next(iter(weights))}")
    encoder, decoder = config.encoder.model_dump(), config.decoder.model_dump()
    saved = {theirs: encoder[ours] for theirs, (ours, _) in _SIZES.items()} | {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "vocab_size": len(features.tokens) - 1,
        "d_model": config.embedding,
        "num_layers": encoder["layers"],
        "num_decoder_layers": decoder["layers"],
        "feed_forward_proj": encoder["activation"].replace("_", "-"),
        "tie_word_embeddings": config.tied,
        **_FIXED,
        **_FIXED_NORM,
    }
    assert isinstance(features.tokeniser, Pieces)
    return {
        WEIGHTS: safetensors.numpy.save(tensors, {"format": "pt"}),
        TOKENISER: features.tokeniser.with_tokens(features.tokens[_pretrained_tokens(features) :]),
        "tokenizer_config.json": json.dumps({"tokenizer_class": "T5Tokenizer", **_SPECIAL}),
        CONFIG: json.dumps(saved, indent=2),
    }
