"""The files of a pretrained model, from a folder or from the Hugging Face Hub."""

import json
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the bfloat16 that some checkpoints hold.
import numpy as np
import safetensors

from d2tjax.errors import D2TError
from d2tjax.storage import local_copy, locate, read_text

WEIGHTS, TOKENISER, CONFIG = "model.safetensors", "tokenizer.json", "config.json"
_INDEX = f"{WEIGHTS}.index.json"


class ModelFiles:
    def __init__(self, name: str, key: str = "model.pretrained") -> None:
        """`key` is the setting that names it."""
        self.name, self._key = name, key
        self._folder = local_copy(locate(name)) if locate(name).is_dir() else None

    def error(self, fault: str) -> D2TError:
        return D2TError(f"{self._key}={self.name}: {fault}")

    def text(self, file: str) -> str:
        return read_text(self._require(file))

    def json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.text(file)))
        except (ValueError, TypeError) as error:
            raise self.error(f"{file} is damaged ({error})") from error

    def tensors(self) -> dict[str, np.ndarray]:
        """In float32, from one file or from the shards that an index lists."""
        is_sharded = not self._find(WEIGHTS) and self._find(_INDEX)
        tensors: dict[str, np.ndarray] = {}
        for file in set(self.json(_INDEX)["weight_map"].values()) if is_sharded else [WEIGHTS]:
            try:
                with safetensors.safe_open(self._require(file), "numpy") as shard:
                    names = shard.keys()
                    tensors |= {n: np.asarray(shard.get_tensor(n), np.float32) for n in names}
            except safetensors.SafetensorError as error:
                raise self.error(f"{file} is damaged ({error})") from error
        return tensors

    def _require(self, file: str) -> str:
        if path := self._find(file):
            return path
        raise self.error(f"it has no {file}; Transformers' save_pretrained writes one")

    def _find(self, file: str) -> str | None:
        if self._folder is not None:
            return str(path) if (path := self._folder / file).exists() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return str(hf_hub_download(self.name, file))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.HFValidationError as error:
            raise self.error("it is neither a folder nor a name on the Hugging Face Hub") from error
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            response = getattr(error, "response", None) or getattr(
                error.__cause__, "response", None
            )
            if response is not None and response.status_code in (401, 403, 404):
                fault = "it is no folder, and the Hugging Face Hub has no such model for you"
            else:
                fault = "the Hugging Face Hub cannot be reached; name a folder that holds the model"
            raise self.error(fault) from error
