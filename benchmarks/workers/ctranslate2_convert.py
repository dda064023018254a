"""Write a d2tjax Transformer as a CTranslate2 model: RUN FOLDER. Token i is spelt `t<i>`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerSpec
from safetensors.numpy import load_file

run, folder = map(Path, sys.argv[1:])
weights = load_file(run / "stages" / "main" / "weights.safetensors")
model = json.loads((run / "run.json").read_text())["config"]["model"]
table = np.ascontiguousarray(weights["words/table"].T)
size, width = table.shape


def set_linear(spec: Any, name: str) -> None:
    spec.weight = weights[f"{name}/kernel"].T.copy()
    if f"{name}/bias" in weights:
        spec.bias = weights[f"{name}/bias"]


def set_norm(spec: Any, name: str) -> None:
    spec.gamma, spec.beta = weights[f"{name}/scale"], weights[f"{name}/bias"]


def set_stack(spec: Any, side: str) -> None:
    angles = np.arange(256)[:, None] * 10_000.0 ** -np.linspace(0, 1, width // 2, endpoint=False)
    spec.position_encodings.encodings = np.hstack([np.sin(angles), np.cos(angles)], dtype="float32")
    set_norm(spec.layer_norm, f"{side}/norm")
    for index, layer in enumerate(spec.layer):
        block = f"{side}/blocks_{index}"
        set_norm(layer.self_attention.layer_norm, f"{block}/norms_0")
        set_linear(layer.self_attention.linear[0], f"{block}/self_input")
        set_linear(layer.self_attention.linear[1], f"{block}/self_output")
        if side == "decoder":
            set_norm(layer.attention.layer_norm, f"{block}/norms_1")
            set_linear(layer.attention.linear[0], f"{block}/memory_query")
            set_linear(layer.attention.linear[1], f"{block}/memory_input")
            set_linear(layer.attention.linear[2], f"{block}/memory_output")
        set_norm(layer.ffn.layer_norm, f"{block}/norms_2")
        set_linear(layer.ffn.linear_0, f"{block}/expand")
        set_linear(layer.ffn.linear_1, f"{block}/contract")


layers = model["encoder"]["layers"], model["decoder"]["layers"]
spec = TransformerSpec.from_config(layers, model["encoder"]["heads"], pre_norm=True)
set_stack(spec.encoder, "encoder")
set_stack(spec.decoder, "decoder")
spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
spec.decoder.projection.weight = table
spec.config.layer_norm_epsilon = 1e-6
vocabulary = ["<blank>", "<unk>", "<s>", "</s>", *(f"t{i}" for i in range(4, size))]
spec.register_source_vocabulary(vocabulary)
spec.register_target_vocabulary(vocabulary)
spec.validate()
spec.optimize()
folder.mkdir(exist_ok=True)
spec.save(str(folder))
