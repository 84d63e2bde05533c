"""The main job beside two Dask scripts: `python -m benchmarks.main_job`."""

import statistics
import time
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import zarr

from benchmarks.surveys import DEFAULT_FOLDER, survey
from benchmarks.timing import THREADS, command_seconds, header, machine, measure, row


def product(campaign: Path, intervals: bool = True) -> dict[str, float]:
    import segeval_dist

    loaded = segeval_dist.Campaign.load(campaign).model_copy(update={"intervals": intervals})
    return segeval_dist.evaluate(loaded, workers=THREADS).to_dict()["models"]["model"]["scores"]


def script(kind: str, campaign: Path) -> dict[str, float]:
    from benchmarks import dask_scripts

    return dask_scripts.run(getattr(dask_scripts, f"{kind}_chunk"), campaign, THREADS)


def boundary_share(campaign: Path, layer: str) -> str:
    pixels = zarr.open_array(campaign.parent / f"{layer}.zarr", mode="r")[:8192, :8192]
    corner = pixels[:-1, :-1]
    return f"{((corner != pixels[1:, :-1]) | (corner != pixels[:-1, 1:])).mean():.1%}"


def compare(title: str, campaign: Path, small: Path, repeats: int) -> None:
    ours = measure(partial(product, campaign), 2 * repeats - 1)
    tuned = measure(partial(script, "tuned", campaign), repeats, partial(script, "tuned", small))
    usual = measure(partial(script, "usual", campaign), 1, partial(script, "usual", small))
    for other in (tuned, usual):
        # The scripts' boundary scores are only close, as they ignore seams.
        assert abs(other.answer["accuracy"] - ours.answer["accuracy"]) < 1e-9, (other, ours)
        assert abs(other.answer["wdc"] - ours.answer["wdc"]) < 0.02, (other, ours)
    row(
        title,
        f"{boundary_share(campaign, 'model')}, {boundary_share(campaign, 'a')}",
        *(f"{timing.seconds:.3g} s, {timing.megabytes:.0f} MB" for timing in (ours, tuned, usual)),
        *(f"{timing.seconds / ours.seconds:.1f}×" for timing in (tuned, usual)),
        f"{command_seconds('evaluate', campaign, '--workers', THREADS, repeats=repeats):.2f} s",
    )


def cost_of_intervals(campaign: Path) -> float:
    """Runs with and without them take turns, so that a drift in the machine's speed hits both."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for intervals in (True, False) * 9:
        started = time.perf_counter()
        product(campaign, intervals)
        seconds[intervals].append(time.perf_counter() - started)
    return statistics.median(seconds[True]) / statistics.median(seconds[False]) - 1


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--side", type=int, default=16384)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    small = survey(options.data, 512)
    cases = {
        f"{options.side}²": survey(options.data, options.side),
        "512²": small,
        f"{options.side // 2}², 5% speckle": survey(options.data, options.side // 2, speckle=0.05),
    }
    print(machine())
    header("survey", "boundary: model, expert", "segeval", "tuned", "usual", "× tuned", "× usual", "command")
    for title, campaign in cases.items():
        compare(title, campaign, small, options.repeats)
    print(f"\nIntervals add {cost_of_intervals(survey(options.data, options.side)):.1%} to the first row")
    print(f"`segeval --help`: {command_seconds('--help', repeats=options.repeats):.2f} s")


if __name__ == "__main__":
    main()
