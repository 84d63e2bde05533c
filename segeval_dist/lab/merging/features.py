"""Features of each pixel, from a sonar that runs from 0 to 1. Each runs from 0 to 1 too, so that it can be binned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from segeval_dist.errors import InputError, RunError
from segeval_dist.kernels.jit import Array
from segeval_dist.lab.extras import require

# No feature looks farther from its pixel.
HALO = 16
BOXES, GLIDE = (1, 2, 4, 8), 21
DEFAULT_CNN = "timm/resnet18.a1_in1k"
# What the network's inputs were scaled by, for red, green and blue.
_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Features(Protocol):
    @property
    def stride(self) -> int: ...

    def of(self, pixels: Array) -> Array:
        """Features × rows × columns, for every `stride`th pixel within the halo."""


class Lacunarity:
    """The gliding-box lacunarity at four scales, and the mean Sobel gradient, in a window around the pixel."""

    stride = 1

    def of(self, pixels: Array) -> Array:
        from scipy.ndimage import sobel, uniform_filter

        features = []
        for box in BOXES:
            masses = uniform_filter(pixels, box)
            first, second = uniform_filter(masses, GLIDE), uniform_filter(masses * masses, GLIDE)
            # Lacunarity is second / first², from 1 up.
            features.append((second - first * first) / np.maximum(second, 1e-9))
        features.append(uniform_filter(np.hypot(sobel(pixels, 0), sobel(pixels, 1)), GLIDE) / 4)
        return np.asarray(np.sqrt(np.array(features)[:, HALO:-HALO, HALO:-HALO].clip(0, 1)))


@dataclass(frozen=True)
class Filters:
    """The 64 responses of a ResNet's first layer, after its normalisation and rectifier."""

    weights: Array
    biases: Array
    stride: int = 2

    @classmethod
    def load(cls, name: str) -> Self:
        """`name` is a model on the Hugging Face hub, or a `.safetensors` file."""
        require("cnn", "The `cnn` features")
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(name if Path(name).is_file() else _download(name), "np") as file:
                keys = "conv1.weight", "bn1.weight", "bn1.bias", "bn1.running_mean", "bn1.running_var"
                filters, gain, shift, mean, variance = (file.get_tensor(key).astype(np.float64) for key in keys)
        except SafetensorError as error:
            raise InputError(f"{name}: these are not a ResNet's weights as timm saves them ({error}).") from None
        # The sonar is given as all three colours, so each filter folds into one plane.
        gain, by_colour = gain / np.sqrt(variance + 1e-5), filters / _IMAGENET_DEVIATION[:, None, None]
        offsets = by_colour.sum(axis=(2, 3)) @ _IMAGENET_MEAN
        return cls(
            (by_colour.sum(axis=1) * gain[:, None, None]).astype(np.float32),
            (shift - gain * (offsets + mean)).astype(np.float32),
        )

    def responses(self, pixels: Array) -> Array:
        margin = HALO - self.weights.shape[1] // 2
        inner = pixels[margin:-margin, margin:-margin].astype(np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(inner, self.weights.shape[1:])[
            :: self.stride, :: self.stride
        ]
        return np.asarray(
            np.maximum(np.tensordot(self.weights, windows, ((1, 2), (2, 3))) + self.biases[:, None, None], 0)
        )

    def of(self, pixels: Array) -> Array:
        responses = self.responses(pixels)
        return np.asarray(responses / (1 + responses))


def _download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # its HTTP client has kinds of its own
        mend = "Check the name and the network, or give --cnn a .safetensors file"
        raise RunError(f"The weights of '{name}' could not be fetched ({type(error).__name__}). {mend}.") from None
