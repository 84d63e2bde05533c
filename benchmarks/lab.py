"""Texture beside a loop over tiles, and fusion beside its own reading and writing: `python -m benchmarks.lab`."""

import shutil
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import yaml
import zarr
from threadpoolctl import threadpool_limits
from zarr.codecs import Crc32cCodec, ZstdCodec

from benchmarks import texture_libraries
from benchmarks.surveys import DEFAULT_FOLDER, survey
from benchmarks.timing import THREADS, header, machine, measure, row
from segeval_dist import Campaign
from segeval_dist.engine.runners import open_runner
from segeval_dist.lab.baseline.texture import FEATURES
from segeval_dist.lab.fusion.fuse import Request, fuse
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window

# The survey's simulated experts stand in for three more classifiers.
CLASSIFIERS = ("model", "a", "b", "c")
OUTPUTS = ("fused", "fused-probability", "fused-conflict")


def texture() -> None:
    sonar = Scene(2, Window.of((2048, 2048))).sonar(2048) / np.float32(255)
    tiles = sonar.reshape(64, 32, 64, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    header("features, a tile", "segeval", "loop", "×")
    for name, ours in FEATURES.items():
        ours(tiles[:2])
        started = time.perf_counter()
        features = ours(tiles)
        middle = time.perf_counter()
        expected = [texture_libraries.FEATURES[name](tile) for tile in tiles[:200]]
        own, theirs = (middle - started) / len(tiles), (time.perf_counter() - middle) / 200
        np.testing.assert_allclose(features[:200], expected, rtol=1e-3, atol=1e-3)
        row(name, f"{own * 1e6:.0f} µs", f"{theirs * 1e6:,.0f} µs", f"{theirs / own:.0f}×")


def fusion_campaign(data: Path, side: int, folder: Path) -> Path:
    def image(place: Path) -> dict:
        return {"predictions": {name: str(place / f"{name}.zarr") for name in CLASSIFIERS}}

    train = survey(data, 512).parent
    images = {
        "train": image(train) | {"experts": {"e": str(train / "a.zarr")}},
        "mosaic": image(survey(data, side).parent),
    }
    (folder / "campaign.yaml").write_text(yaml.safe_dump({"classes": CLASSES, "images": images}))
    return folder / "campaign.yaml"


def product(campaign: Path) -> None:
    shutil.rmtree(out := campaign.with_name("out"), ignore_errors=True)
    fuse(Campaign.load(campaign), Request(["probabilistic"], ["train"]), out, partial(open_runner, None, THREADS, None))


def copying(campaign: Path) -> None:
    """With zarr-python. It writes the first chunk of each true output everywhere, so that it need compute nothing."""
    inputs = [
        zarr.open_array(own.path, mode="r") for own in Campaign.load(campaign).images["mosaic"].predictions.values()
    ]
    samples = [
        zarr.open_array(campaign.with_name("out") / f"mosaic/{name}.zarr", mode="r").blocks[0, 0] for name in OUTPUTS
    ]
    layout = {"shape": inputs[0].shape, "chunks": samples[0].shape, "compressors": [ZstdCodec(), Crc32cCodec()]}
    outputs = [
        zarr.create_array(campaign.with_name(name), dtype=sample.dtype, overwrite=True, **layout)
        for name, sample in zip(OUTPUTS, samples, strict=True)
    ]

    def copy(window: Window) -> None:
        for array in inputs:
            array[window.slices]
        for array, sample in zip(outputs, samples, strict=True):
            array[window.slices] = sample

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(copy, Window.of(inputs[0].shape).parts(samples[0].shape)))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    options = parser.parse_args()
    print(machine())
    with threadpool_limits(1):
        texture()
    header("four maps of", "fusing", "only reading and writing", "share")
    for side in (8192, 16384):
        with tempfile.TemporaryDirectory() as folder:
            campaign = fusion_campaign(options.data, side, Path(folder))
            ours, floor = (measure(partial(work, campaign), 3) for work in (product, copying))
        row(
            f"{side}²",
            f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB",
            f"{floor.seconds:.2f} s",
            f"{ours.seconds / floor.seconds:.0%}",
        )


if __name__ == "__main__":
    main()
