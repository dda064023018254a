"""T5 written out plainly on the tensors that Transformers saves, and a tiny one to train."""

import json
import math
import string

import numpy as np
import safetensors.numpy


def bucket(ahead, both_ways, count=32, farthest=128):
    offset = 0
    if both_ways:
        count //= 2
        offset = count * (ahead > 0)
    distance, exact = abs(ahead) if both_ways else max(-ahead, 0), count // 2
    if distance < exact:
        return offset + distance
    wide = math.log(distance / exact) / math.log(farthest / exact) * (count - exact)
    return offset + min(count - 1, exact + int(wide + 1e-9))


def plain_logits(files, source, target):
    config, tensors = files.json("config.json"), files.tensors()

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T.astype(float)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * tensors[f"{name}.weight"]

    def attend(x, other, name, bias):
        q, k, v = (
            linear(own, f"{name}.{part}").reshape(len(own), config["num_heads"], -1)
            for own, part in zip((x, other, other), "qkv", strict=True)
        )
        scores = np.einsum("qhd,khd->qkh", q, k) + bias
        weights = np.exp(scores - scores.max(1, keepdims=True))
        mixed = np.einsum("qkh,khd->qhd", weights / weights.sum(1, keepdims=True), v)
        return linear(mixed.reshape(len(x), -1), f"{name}.o")

    def dense(x, name):
        if config.get("feed_forward_proj", "relu") == "relu":
            return linear(np.maximum(linear(x, f"{name}.wi"), 0), f"{name}.wo")
        g = linear(x, f"{name}.wi_0")
        gate = g * (1 + np.tanh(math.sqrt(2 / math.pi) * (g + 0.044715 * g**3))) / 2
        return linear(gate * linear(x, f"{name}.wi_1"), f"{name}.wo")

    def stack(side, ids, memory=None):
        x, places = tensors["shared.weight"][ids].astype(float), range(len(ids))
        table = tensors[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        bias = table[[[bucket(k - q, memory is None) for k in places] for q in places]]
        if memory is not None:
            bias = np.where(np.tri(len(ids))[..., None], bias, -np.inf)
        for layer in range(config["num_layers"]):
            at, last = f"{side}.block.{layer}.layer", 1 if memory is None else 2
            normed = norm(x, f"{at}.0.layer_norm")
            x = x + attend(normed, normed, f"{at}.0.SelfAttention", bias)
            if memory is not None:
                x = x + attend(norm(x, f"{at}.1.layer_norm"), memory, f"{at}.1.EncDecAttention", 0)
            x = x + dense(norm(x, f"{at}.{last}.layer_norm"), f"{at}.{last}.DenseReluDense")
        return norm(x, f"{side}.final_layer_norm")

    hidden = stack("decoder", [0, *target[:-1]], stack("encoder", source))
    if config.get("tie_word_embeddings", True):
        return linear(hidden / math.sqrt(config["d_model"]), "shared")
    return linear(hidden, "lm_head")


def write_tiny(folder, words):
    """Random weights, and a vocabulary of ASCII, a few other letters and `words`."""
    special = ["<pad>", "</s>", "<unk>"]
    characters = [*"▁•|:.,&'-ùûôê", *string.ascii_letters, *string.digits]
    vocabulary = [[piece, -5.0] for piece in (*special, *characters, *(f"▁{w}" for w in words))]
    width, inner = 32, 64
    shapes = {"shared": (len(vocabulary), width)}
    for side, attentions in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        at = f"{side}.block.0.layer"
        for number, kind in enumerate(attentions):
            shapes |= {f"{at}.{number}.{kind}Attention.{part}": (width, width) for part in "qkvo"}
        shapes |= {f"{at}.{n}.layer_norm": (width,) for n in range(len(attentions) + 1)}
        shapes[f"{at}.{len(attentions)}.DenseReluDense.wi"] = inner, width
        shapes[f"{at}.{len(attentions)}.DenseReluDense.wo"] = width, inner
        shapes[f"{at}.0.SelfAttention.relative_attention_bias"] = 32, 2
        shapes[f"{side}.final_layer_norm"] = (width,)
    random = np.random.RandomState(0)
    tensors = {
        f"{name}.weight": np.float32(
            random.normal(len(shape) == 1, 1 if name == "shared" else 0.1, shape)
        )
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    sizes = {"d_model": width, "d_ff": inner, "d_kv": 16, "num_heads": 2, "num_layers": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "t5", **sizes}))
    added = [{"content": piece, "special": True} for piece in special]
    tokeniser = {"added_tokens": added, "model": {"unk_id": 2, "vocab": vocabulary}}
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser))
