"""A frozen ResNet (He et al. 2016), from Transformers' files, as a source of image features."""

import functools
import itertools
from collections.abc import Sequence
from typing import IO

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from d2tjax.data.batch import Image
from d2tjax.pretrained.files import CONFIG, ModelFiles

_PREPROCESSOR, _EPSILON = "preprocessor_config.json", 1e-5
_STAGES = "resnet.encoder.stages"
Weights = dict[str, Array]


def pixels(file: IO[bytes], size: int) -> Float[np.ndarray, "size size 3"]:
    """Upright, in colour, from 0 to 1. The whole picture is kept, and not its proportions."""
    from PIL import Image as Picture
    from PIL import ImageOps

    with Picture.open(file) as picture:
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    return np.asarray(upright.resize((size, size), Picture.Resampling.BICUBIC), np.float32) / 255


class ResNet:
    def __init__(self, files: ModelFiles) -> None:
        config, colours = files.json(CONFIG), files.json(_PREPROCESSOR)
        if config.get("architectures") != ["ResNetForImageClassification"]:
            raise files.error("it is no ResNetForImageClassification")
        if config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck"):
            raise files.error("it downsamples elsewhere than the usual ResNet does")
        self._mean, self._deviation = (
            np.array(colours[key], np.float32) for key in ("image_mean", "image_std")
        )
        self._weights = jax.device_put(files.tensors())
        self._features = jax.jit(functools.partial(_features, config["depths"]))

    def __call__(self, pictures: Float[np.ndarray, "B H W 3"]) -> Image:
        """The last feature map, and the fully connected layer's logits."""
        standard = (pictures - self._mean) / self._deviation
        return jax.device_get(self._features(self._weights, standard))


def _features(depths: Sequence[int], weights: Weights, x: Float[Array, "B H W 3"]) -> Image:
    x = jax.nn.relu(_convolve(weights, "resnet.embedder.embedder", x, 2))
    edges = (0, 0), (1, 1), (1, 1), (0, 0)
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), edges)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            x = _block(
                weights, f"{_STAGES}.{stage}.layers.{block}", x, 2 if stage and not block else 1
            )
    patches = x.reshape(len(x), -1, x.shape[-1])
    logits = patches.mean(1) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]
    return Image(patches, logits)


def _block(weights: Weights, name: str, x: Float[Array, "B H W C"], stride: int) -> Array:
    """A plain block has two layers and strides in the first; a bottleneck has three."""
    names = (f"{name}.layer.{at}" for at in itertools.count())
    layers = list(itertools.takewhile(lambda own: f"{own}.convolution.weight" in weights, names))
    y = x
    for at, layer in enumerate(layers):
        y = _convolve(weights, layer, jax.nn.relu(y), stride if at == len(layers) - 2 else 1)
    if f"{name}.shortcut.convolution.weight" in weights:
        x = _convolve(weights, f"{name}.shortcut", x, stride)
    return jax.nn.relu(x + y)


def _convolve(weights: Weights, name: str, x: Float[Array, "B H W C"], stride: int) -> Array:
    """With the batch normalisation that follows."""
    kernel = weights[f"{name}.convolution.weight"]
    scale, bias, mean, variance = (
        weights[f"{name}.normalization.{part}"]
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    edges, axes = [(kernel.shape[-1] // 2,) * 2] * 2, ("NHWC", "OIHW", "NHWC")
    y = jax.lax.conv_general_dilated(x, kernel, (stride, stride), edges, dimension_numbers=axes)
    return (y - mean) * scale * jax.lax.rsqrt(variance + _EPSILON) + bias
