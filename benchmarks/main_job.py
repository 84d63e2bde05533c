"""The main job beside two Dask scripts: `python -m benchmarks.main_job`."""

import statistics
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import zarr
from numcodecs import Zstd

from benchmarks.surveys import DEFAULT_FOLDER, layer_names, survey
from benchmarks.timing import THREADS, command_seconds, header, machine, measure, row


def product(campaign: Path, client: object = None, **settings: object) -> dict[str, float]:
    import segeval_dist

    loaded = segeval_dist.Campaign.load(campaign).model_copy(update=settings)
    place = {"client": client} if client else {"workers": THREADS}
    return segeval_dist.evaluate(loaded, **place).to_dict()["models"]["model"]["scores"]


def script(kind: str, campaign: Path, is_partial: bool = False) -> dict[str, float]:
    from benchmarks import dask_scripts

    return dask_scripts.run(getattr(dask_scripts, f"{kind}_chunk"), campaign, THREADS, is_partial)


def decompress(campaign: Path) -> None:
    """The floor of any reader: each chunk is only read and decoded, into a reused buffer."""
    chunks = [path for name in layer_names(3, 1) for path in campaign.parent.glob(f"{name}.zarr/c/*/*")]

    def decode(paths: list[Path]) -> None:
        codec, buffer = Zstd(), bytearray(2048**2)
        for path in paths:
            codec.decode(path.read_bytes(), buffer)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(decode, (chunks[first::THREADS] for first in range(THREADS))))


def boundary_share(campaign: Path, layer: str) -> str:
    pixels = zarr.open_array(campaign.parent / f"{layer}.zarr", mode="r")[:8192, :8192]
    corner = pixels[:-1, :-1]
    return f"{((corner != pixels[1:, :-1]) | (corner != pixels[:-1, 1:])).mean():.1%}"


def cost_of_intervals(campaign: Path) -> float:
    """Runs with and without them take turns, so that a drift in the machine's speed hits both."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for intervals in (True, False) * 9:
        started = time.perf_counter()
        product(campaign, intervals=intervals)
        seconds[intervals].append(time.perf_counter() - started)
    return statistics.median(seconds[True]) / statistics.median(seconds[False]) - 1


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--side", type=int, default=16384)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    campaign, small = survey(options.data, options.side), survey(options.data, 512)
    print(machine())
    print(f"Boundary pixels: {', '.join(boundary_share(campaign, name) for name in ('model', 'a', 'a-grades'))}")
    timings = {
        "segeval": (ours := measure(partial(product, campaign), 3 * options.repeats)),
        "tuned script": measure(partial(script, "tuned", campaign), options.repeats, partial(script, "tuned", small)),
        "usual script": measure(partial(script, "usual", campaign), 1, partial(script, "usual", small)),
        "only decompressing": measure(partial(decompress, campaign), 3 * options.repeats),
    }
    header("", "time", "memory", "× segeval's time")
    for title, timing in timings.items():
        # The scripts' boundary scores are only close, as they ignore seams.
        for key, tolerance in {"accuracy": 1e-9, "wdc": 0.02}.items() if timing.answer else ():
            assert abs(timing.answer[key] - ours.answer[key]) < tolerance, (timing, ours)
        row(title, f"{timing.seconds:.3g} s", f"{timing.megabytes:.0f} MB", f"{timing.seconds / ours.seconds:.3g}")
    print(f"\nIntervals add {cost_of_intervals(campaign):.1%}")
    print(f"`segeval evaluate`: {command_seconds('evaluate', campaign, '--workers', THREADS, repeats=3):.2f} s")
    print(f"`segeval --help`: {command_seconds('--help', repeats=options.repeats):.2f} s")


if __name__ == "__main__":
    main()
