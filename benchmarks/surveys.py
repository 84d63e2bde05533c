"""Synthetic surveys for the benchmarks. They are written once and kept."""

import functools
import operator
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import yaml
import zarr

from segeval_dist.lab.noise import white_noise
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window

DEFAULT_FOLDER = Path(tempfile.gettempdir()) / "segeval-benchmarks"
EXPERTS = ("a", "b", "c")
LAYERS = ("model", *EXPERTS, *(f"{name}-grades" for name in EXPERTS))


def layers_of(scene: Scene, speckle: float) -> dict[str, np.ndarray]:
    """`speckle` is the share of the model's pixels that get a random class."""
    model = scene.model(0, error=1.0)
    if speckle:
        dice = white_noise([scene.seed], scene.window) / speckle
        model = np.where(dice < 1, 1 + dice.clip(max=1) * len(CLASSES), model).astype(np.uint8)
    layers = {"model": model}
    for number, name in enumerate(EXPERTS):
        layers[name], layers[f"{name}-grades"] = scene.expert(number)
    return layers


def survey(root: Path, side: int, speckle: float = 0.0, chunk: int = 2048, seed: int = 7) -> Path:
    """One mosaic with one model and three graded experts, in zstd chunks. Returns its campaign file."""
    folder = root / f"survey-{side}-{chunk}-{speckle}-{seed}"
    campaign = folder / "campaign.yaml"
    if campaign.exists():
        return campaign
    chunks = (min(chunk, side),) * 2
    arrays = {
        name: zarr.create_array(folder / f"{name}.zarr", shape=(side, side), chunks=chunks, dtype="u1", overwrite=True)
        for name in LAYERS
    }

    def write(window: Window) -> None:
        for name, pixels in layers_of(Scene(seed, window), speckle).items():
            arrays[name][window.slices] = pixels

    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(write, functools.reduce(operator.iadd, Window.of((side, side)).split((max(chunk, 2048),) * 2), []))
        )
    experts = {name: {"path": f"{name}.zarr", "grades": f"{name}-grades.zarr"} for name in EXPERTS}
    images = {"mosaic": {"predictions": {"model": "model.zarr"}, "experts": experts}}
    campaign.write_text(yaml.safe_dump({"name": "synthetic", "classes": CLASSES, "images": images}))
    return campaign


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
        keys["images"]["mosaic"]["sonar"] = "sonar.zarr"
        path.write_text(yaml.safe_dump(keys))
    return path


def many_images(root: Path, count: int, side: int = 512) -> Path:
    """Each has one model and one expert, and is a different window of a large scene."""
    folder = root / f"images-{count}-{side}"
    if not (campaign := folder / "campaign.yaml").exists():
        scene = Scene(11, Window.of((8 * side, 8 * side)))
        layers, rng = {"model": scene.model(0, 2.0), "a": scene.expert(0)[0]}, np.random.default_rng(count)
        for number in range(count):
            window = Window.of((side, side)).shifted(*rng.integers(7 * side, size=2).tolist())
            for name, pixels in layers.items():
                zarr.create_array(
                    folder / name / f"{number}.zarr", data=pixels[window.slices], chunks=(side, side), overwrite=True
                )
        image = {"predictions": {"model": "model/{image}.zarr"}, "experts": {"a": "a/{image}.zarr"}}
        campaign.write_text(yaml.safe_dump({"name": "many", "classes": CLASSES, "images": {"each": image}}))
    return campaign
