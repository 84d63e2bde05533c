"""A synthetic side-scan survey: a seabed, its sonar image, simulated experts and simulated models.

Each class has a smooth random field, and the highest wins. An observer sees the fields with an error of their
own, so observers differ where two classes are close, and that is also where they are unsure.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.lab.noise import smooth_noise, white_noise
from segeval_dist.window import Window


class Substrate(NamedTuple):
    name: str
    backscatter: float
    grain: float  # the size of its texture, in pixels
    roughness: float


SUBSTRATES = (
    Substrate("rock", 0.62, 7.0, 3.0),
    Substrate("cobble", 0.55, 2.5, 2.0),
    Substrate("ripple", 0.45, 4.0, 0.4),
    Substrate("sand", 0.40, 1.5, 0.4),
    Substrate("silt", 0.24, 9.0, 0.3),
    Substrate("shadow", 0.05, 4.0, 0.2),
    Substrate("seagrass", 0.33, 3.5, 2.2),
)
CLASSES = {code: substrate.name for code, substrate in enumerate(SUBSTRATES, 1)}

# An expert is not sure, or moderately sure, where the best class leads by less than this.
_MARGINS = (0.012, 0.035)
_SEABED, _SONAR, _OBSERVER = range(3)


@dataclass(frozen=True)
class Scene:
    """One window of a survey line. Classes are stored as 1 to 7 and grades as 1 to 3."""

    seed: int
    window: Window
    patch_size: float = 200.0

    @cached_property
    def _fields(self) -> list[Array]:
        size = self.patch_size
        octaves = [(size, 1.0), (size / 3, 0.22), (size / 9, 0.04)]
        return [smooth_noise([self.seed, _SEABED, code], self.window, octaves) for code in CLASSES]

    def expert(self, number: int) -> tuple[Array, Array]:
        """Labels and grades. Each expert is a little less careful than the one before."""
        labels, margin = self._observe(1 + number, [(self.patch_size / 4, 0.04 + 0.015 * number)])
        return labels, (1 + (margin < _MARGINS[0]).astype(np.uint8) + (margin < _MARGINS[1]))

    def model(self, number: int, error: float) -> Array:
        """With `error` 1 it is about twice as far off as an expert; above that, false patches abound."""
        octaves = [(self.patch_size / 4, 0.1 * error), (self.patch_size / 14, 0.03 * error)]
        return self._observe(100 + number, octaves)[0]

    def sonar(self, swath: int) -> Array:
        """8-bit backscatter with speckle, fading with range from a track down the middle of the swath."""
        seabed = self._observe(0, [])[0]
        rows, columns = np.ogrid[self.window.slices]
        echo = np.zeros(self.window.shape, np.float32)
        for code, substrate in enumerate(SUBSTRATES, 1):
            texture = smooth_noise([self.seed, _SONAR, code], self.window, [(substrate.grain, substrate.roughness)])
            if substrate.name == "ripple":
                bends = smooth_noise([self.seed, _SONAR, 0], self.window, [(45, 22)])
                texture += 0.55 * np.sin(0.62 * rows + 0.3 * columns + bends)
            np.copyto(echo, substrate.backscatter * (1 + texture), where=seabed == code)
        speckle = np.sqrt(-np.log1p(-white_noise([self.seed, _SONAR, 100], self.window)))
        reach = np.abs(2 * columns / swath - 1)
        gain = (1.1 - 0.35 * reach) * (1 - 0.7 * np.exp(-((reach / 0.012) ** 2)))
        brightness: Array = np.clip(255 * echo * gain * (0.6 + 0.45 * speckle), 0, 255)
        return brightness.astype(np.uint8)

    def _observe(self, observer: int, errors: list[tuple[float, float]]) -> tuple[Array, Array]:
        """The best class of each pixel, and its lead over the next."""
        labels = np.zeros(self.window.shape, np.uint8)
        best, second = np.full((2, *self.window.shape), -np.inf, np.float32)
        for code, field in zip(CLASSES, self._fields, strict=True):
            seen = (
                field + smooth_noise([self.seed, _OBSERVER, observer, code], self.window, errors) if errors else field
            )
            np.maximum(labels, (seen > best) * np.uint8(code), out=labels)
            np.maximum(second, np.minimum(best, seen), out=second)
            np.maximum(best, seen, out=best)
        return labels, best - second
