"""Synthetic surveys for the benchmarks. They are written once and kept."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
import yaml
import zarr

from segeval_dist.lab.noise import white_noise
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window

DEFAULT_FOLDER = Path(tempfile.gettempdir()) / "segeval-benchmarks"


def model_names(count: int) -> list[str]:
    return ["model", *(f"model-{number}" for number in range(2, count + 1))]


def layer_names(experts: int, models: int) -> list[str]:
    return [*model_names(models), *(name + end for name in ascii_lowercase[:experts] for end in ("", "-grades"))]


def write_campaign(folder: Path, experts: int = 3, models: int = 1, classes: int = 7, place: str = "") -> Path:
    """Written last, so that a survey that has one is whole."""
    image = {
        "predictions": {name: f"{place}{name}.zarr" for name in model_names(models)},
        "experts": {
            name: {"path": f"{place}{name}.zarr", "grades": f"{place}{name}-grades.zarr"}
            for name in ascii_lowercase[:experts]
        },
    }
    legend = {code: CLASSES.get(code, f"class {code}") for code in range(1, classes + 1)}
    campaign = folder / "campaign.yaml"
    campaign.write_text(yaml.safe_dump({"name": "synthetic", "classes": legend, "images": {"mosaic": image}}))
    return campaign


def write_mosaic(folder: Path, side: int, chunk: int, names: list[str], layers: Callable[[Window], list[Any]]) -> None:
    shape, chunks = (side, side), (min(chunk, side),) * 2
    arrays = [
        zarr.create_array(folder / f"{name}.zarr", shape=shape, chunks=chunks, dtype="u1", overwrite=True)
        for name in names
    ]

    def write(window: Window) -> None:
        for array, pixels in zip(arrays, layers(window), strict=True):
            array[window.slices] = pixels

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, Window.of(shape).parts((max(chunk, 2048),) * 2)))


def speckled(pixels: np.ndarray, share: float, seed: int, window: Window) -> np.ndarray:
    """That share of the pixels get a random class."""
    dice = white_noise([seed], window) / share
    return np.where(dice < 1, 1 + dice.clip(max=1) * len(CLASSES), pixels).astype(np.uint8)


def survey(root: Path, side: int, chunk: int = 2048, seed: int = 7, experts: int = 3, models: int = 1) -> Path:
    """One mosaic with graded experts, in zstd chunks. Returns its campaign file."""
    folder = root / f"survey-{side}-{chunk}-{seed}-{experts}-{models}"

    def layers(window: Window) -> list[np.ndarray]:
        scene = Scene(seed, window)
        predictions = [scene.model(number, error=1.0) for number in range(models)]
        return predictions + [layer for number in range(experts) for layer in scene.expert(number)]

    if not (folder / "campaign.yaml").exists():
        write_mosaic(folder, side, chunk, layer_names(experts, models), layers)
        write_campaign(folder, experts, models)
    return folder / "campaign.yaml"


def enlarged(campaign: Path, side: int) -> Path:
    """Each chunk is a window of the survey from a place of its own, with its classes renamed."""
    folder, names = campaign.parent.with_name(f"{campaign.parent.name}-enlarged-{side}"), layer_names(3, 1)

    def layers(window: Window) -> list[np.ndarray]:
        rng = np.random.default_rng(window)
        part = Window.of(window.shape).shifted(*rng.integers(sources[0].shape[0] - window.shape[0] + 1, size=2))
        table = np.append(0, rng.permutation(len(CLASSES)) + 1).astype(np.uint8).tobytes().ljust(256)
        renamed = (
            source[part.slices].tobytes().translate(None if name.endswith("grades") else table)
            for name, source in zip(names, sources, strict=True)
        )
        return [np.frombuffer(own, np.uint8).reshape(window.shape) for own in renamed]

    if not (folder / "campaign.yaml").exists():
        sources = [(array := zarr.open_array(campaign.parent / f"{name}.zarr", mode="r"))[:] for name in names]
        write_mosaic(folder, side, array.chunks[0], names, layers)
        write_campaign(folder)
    return folder / "campaign.yaml"


def with_sonar(campaign: Path) -> Path:
    """A second campaign in the same folder. The sonar is one chunk's over and over, which decodes no faster."""
    path = campaign.with_name("with-sonar.yaml")
    if not path.exists():
        labels, keys = zarr.open_array(campaign.parent / "a.zarr", mode="r"), yaml.safe_load(campaign.read_text())
        sonar = zarr.create_array(
            path.with_name("sonar.zarr"), shape=labels.shape, chunks=labels.chunks, dtype="u1", overwrite=True
        )
        pixels = Scene(1, Window.of(labels.chunks)).sonar(labels.chunks[1])
        for window in Window.of(labels.shape).parts(labels.chunks):
            sonar[window.slices] = pixels[Window.of(window.shape).slices]
        keys["images"]["mosaic"]["sonar"] = {"path": "sonar.zarr", "nodata": []}
        path.write_text(yaml.safe_dump(keys))
    return path
