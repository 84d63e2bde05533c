"""One-line calls beside the usual libraries, on one large map and many small: `python -m benchmarks.families`."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from benchmarks.surveys import DEFAULT_FOLDER
from benchmarks.timing import header, machine, measure, row
from segeval_dist.lab.survey import Scene
from segeval_dist.window import Window

SMALL = (300, 400)


class Contest(NamedTuple):
    family: str
    arrays: tuple[str, str]
    libraries: tuple[str, ...]  # in `benchmarks.libraries`
    options: dict[str, Any] = {}  # noqa: RUF012


CONTESTS = {
    "partition": Contest("partition", ("prediction", "labels"), ("sklearn_rand", "skimage_vi")),
    "partition, connected": Contest(
        "partition", ("prediction", "labels"), ("skimage_connected",), {"regions": "connected"}
    ),
    "distance": Contest("distance", ("prediction", "labels"), ("skimage_hausdorff", "scipy_hausdorff")),
    "emeasure": Contest("emeasure", ("chances", "truth"), ("sod_emeasure",), {"probability": True}),
    "homogeneity": Contest("homogeneity", ("prediction", "image"), ("numpy_homogeneity",)),
}


def layers_of(scene: Scene) -> dict[str, np.ndarray]:
    labels, prediction, sonar = scene.expert(0)[0], scene.model(0, 1.0), scene.sonar(2048)
    chances = ndimage.uniform_filter((prediction <= 2) * np.float32(220), 15) + sonar // 8
    return {
        "labels": labels,
        "prediction": prediction,
        "truth": (labels <= 2) * np.uint8(255),
        "chances": chances.astype(np.uint8),
        "image": np.dstack([sonar, sonar[::-1] // 2 + prediction * 9, sonar[:, ::-1]]),
    }


def write_maps(root: Path, side: int) -> Path:
    folder = root / f"families-{side}"
    if not (folder / "image.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rows = [[layers_of(Scene(5, part)) for part in parts] for parts in Window.of((side, side)).split((2048, 2048))]
        for name in rows[0][0]:
            np.save(folder / name, np.vstack([np.hstack([part[name] for part in parts]) for parts in rows]))
    return folder


@cache
def inputs(folder: Path, names: tuple[str, str], count: int) -> list[tuple[np.ndarray, ...]]:
    """The whole maps, or else `count` small cuts of them that each hold a boundary."""
    whole = [np.load(folder / f"{name}.npy") for name in names]
    if not count:
        return [tuple(whole)]
    labels, prediction = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("labels", "prediction"))
    corners = np.random.default_rng(0).integers(len(labels) - max(SMALL), size=(2 * count, 2)).tolist()
    cuts = [Window.of(SMALL).shifted(*corner).slices for corner in corners]
    cuts = [cut for cut in cuts if np.ptp(labels[cut]) and np.ptp(prediction[cut])][:count]
    return [tuple(array[cut].copy() for array in whole) for cut in cuts]


def run(contest: Contest, library: str | None, folder: Path, count: int, most: int | None = None) -> dict[str, float]:
    """The last answer. Without a library, segeval gives it."""
    call: Callable[..., dict[str, float]]
    if library is None:
        import segeval_dist

        call = partial(segeval_dist.score, contest.family, **contest.options)
    else:
        from benchmarks import libraries

        call = getattr(libraries, library)
    if most and not count:
        inputs(folder, contest.arrays, 0)
        count = most
    return [call(*arrays) for arrays in inputs(folder, contest.arrays, count)[:most]][-1]


def million_regions(side: int) -> float:
    """Two tilings of a map into over a million sparse 64-bit ids each, made block by block."""
    import dask.array

    import segeval_dist

    def tiling(shift: int) -> Any:
        rows, columns = (
            (dask.array.arange(side, chunks=2048, dtype=np.uint64) + shift) // (side // 1024) for _ in "yx"
        )
        return (rows[:, None] * 4096 + columns + 1) * np.uint64(0x9E3779B97F4A7C15)

    image = {"predictions": {"m": tiling(3)}, "experts": {"e": tiling(0)}}
    campaign = segeval_dist.Campaign(measures="partition", images={"i": image})
    return segeval_dist.evaluate(campaign).to_dict()["models"]["m"]["scores"]["adjusted_rand"]


def compare(contest: Contest, folder: Path, count: int) -> list[str]:
    def timed(library: str | None, repeats: int) -> Any:
        return measure(
            partial(run, contest, library, folder, count), repeats, partial(run, contest, library, folder, count, 3)
        )

    ours = timed(None, 3)
    theirs, name = min(
        ((timed(library, 1), library) for library in contest.libraries), key=lambda pair: pair[0].seconds
    )
    for key, value in theirs.answer.items():
        assert np.isclose(ours.answer[key], value, rtol=1e-4), (key, ours.answer[key], value)
    return [f"{ours.seconds:.3g} s", f"{theirs.seconds:.3g} s, `{name}`", f"{theirs.seconds / ours.seconds:.1f}×"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the maps are kept")
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--only", nargs="*", choices=list(CONTESTS))
    options = parser.parse_args()
    folder = write_maps(options.data, options.side)
    print(machine())
    header(
        "family",
        f"{options.side}²: segeval",
        "fastest library",
        "×",
        f"{options.images} small: segeval",
        "fastest library",
        "×",
    )
    for name in options.only or CONTESTS:
        row(name, *compare(CONTESTS[name], folder, 0), *compare(CONTESTS[name], folder, options.images))
    timing = measure(partial(million_regions, options.side), 1, partial(million_regions, 1024))
    print(f"\nA million regions a side, through `evaluate`: {timing.seconds:.1f} s, {timing.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
