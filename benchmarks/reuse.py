"""What checkpoints cost and save on the main job: `python -m benchmarks.reuse`."""

import os
import shutil
import statistics
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import zarr

from benchmarks.surveys import DEFAULT_FOLDER, survey
from benchmarks.timing import THREADS, command_seconds, header, machine, row
from segeval_dist import Campaign
from segeval_dist.engine.checkpoints import Checkpoints
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.runners import open_runner
from segeval_dist.engine.steps import reduce_images, tally_images
from segeval_dist.layers.stores.local import LocalStore


def with_checkpoints(campaign: Path, folder: Path | None, block: int | None = None) -> dict:
    """The steps of the flow, without Prefect and the history, which would only hide the difference."""
    checkpoints = folder and Checkpoints.at(LocalStore(str(folder)))
    if checkpoints:
        checkpoints.prepare()
    plan = make_plan(Campaign.load(campaign), block, checkpoints)
    with open_runner(None, THREADS, None) as runner:
        regions = tally_images(runner, plan)
    if checkpoints:
        for job in plan.jobs.values():
            job.image.confirm()
        checkpoints.prune(10**10)
    return reduce_images(plan, regions).judged()


def edit_one_chunk(campaign: Path, turn: int) -> None:
    labels = zarr.open_array(campaign.parent / "a.zarr", mode="r+")
    side = labels.chunks[0]
    top, left = (at * side for at in divmod(turn * 11 % labels.nchunks, labels.cdata_shape[1]))
    labels[top : top + side // 2, left : left + side // 2] = turn % 7 + 1


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    seconds, runs = defaultdict(list), {}

    def timed(case: str, folder: Path | None) -> dict:
        started = time.perf_counter()
        result = with_checkpoints(campaign, folder)
        seconds[case].append(time.perf_counter() - started)
        runs[case] = result.pop("run")
        return result

    with tempfile.TemporaryDirectory() as scratch:
        campaign = Path(shutil.copytree(survey(options.data, 16384).parent, Path(scratch, "survey")), "campaign.yaml")
        with_checkpoints(campaign, None)
        for turn in range(options.repeats):
            folder = Path(scratch, f"kept-{turn}")
            assert timed("first run", folder) == timed("unchanged", folder)
            size = sum(file.stat().st_size for file in folder.glob("*/*"))
            edit_one_chunk(campaign, turn)
            assert timed("one chunk edited", folder) == timed("no checkpoints", None)
        os.environ["SEGEVAL_HOME"] = str(Path(scratch, "home"))
        command_seconds("run", survey(options.data, 512), repeats=1)
        commands = [command_seconds("run", campaign, repeats=1) for _ in range(2)]
    print(machine())
    header("case", "blocks reused", "time", "share of no checkpoints")
    for case in ("no checkpoints", "first run", "one chunk edited", "unchanged"):
        own, plain = (statistics.median(seconds[name]) for name in (case, "no checkpoints"))
        row(case, f"{runs[case]['blocks_reused']} of {runs[case]['blocks']}", f"{own:.3f} s", f"{own / plain:.0%}")
    print(f"\nThe checkpoints take {size / 1e6:.1f} MB.")
    print(f"`segeval run`, with its own Prefect server: {commands[0]:.1f} s at first, then {commands[1]:.1f} s.")


if __name__ == "__main__":
    main()
