"""Ten times the pixels, images and workers' reach, with a cost model beyond: `python -m benchmarks.scale`."""

import os
import pickle
import statistics
import time
import tracemalloc
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import ceil, log
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from benchmarks.main_job import product
from benchmarks.surveys import DEFAULT_FOLDER, enlarged, survey
from benchmarks.timing import header, machine, measure, row
from benchmarks.variants import VARIANTS, write

SIDES = (32768, 102400)
TERAPIXEL = 10**12


def growth(cases: dict[str, Path], small: Path) -> None:
    for title, campaign in cases.items():
        timing = measure(partial(product, campaign), 3, partial(product, small))
        row(title, f"{timing.seconds:.1f} s", f"{timing.megabytes:.0f} MB")


def on_workers(campaign: Path, small: Path, count: int) -> tuple[float, float, float]:
    """The time on one-thread workers, each held to a core; and the client's and the scheduler's processor time."""
    from distributed import Client

    from tests.support.servers import dask_scheduler, dask_worker, free_port

    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        others = psutil.Process(), psutil.Process(stack.enter_context(dask_scheduler(address)).pid)
        for core in sorted(os.sched_getaffinity(0))[:count]:
            os.sched_setaffinity(stack.enter_context(dask_worker(address)).pid, [core])
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(count)
        product(small, client)
        before, started = [sum(own.cpu_times()[:2]) for own in others], time.perf_counter()
        product(campaign, client)
        used = (sum(own.cpu_times()[:2]) - earlier for own, earlier in zip(others, before, strict=True))
        return time.perf_counter() - started, *used


class Task(NamedTuple):
    seconds: float
    sent: int  # bytes, from the client
    made: int
    pixels: int


def trace(campaign: Path) -> tuple[list[list[Task]], float, int]:
    """The tasks of each level of the tree, patches first; and the time and the memory that planning takes."""
    from segeval_dist import Campaign
    from segeval_dist.engine.local import Inline
    from segeval_dist.engine.plan import make_plan
    from segeval_dist.engine.reduction import tally_image
    from segeval_dist.engine.regions import Region

    levels, level_of = defaultdict(list), {}

    class Tracing(Inline):
        def submit(self, function, *parts, done=None):
            started = time.perf_counter()
            made = function(*parts)
            if isinstance(made, Region) and all(made is not part for part in parts):
                seconds, window = time.perf_counter() - started, made.outline.window
                level_of[window] = max((level_of[part.outline.window] + 1 for part in parts), default=0)
                sizes = (len(pickle.dumps(own)) for own in (function, made))
                levels[level_of[window]].append(Task(seconds, *sizes, window.area))
            return made

        submit_read = submit

    make_plan(loaded := Campaign.load(campaign))
    started = time.perf_counter()
    tally_job = make_plan(loaded).jobs["mosaic"]
    planning = time.perf_counter() - started
    tracemalloc.start()
    plan = make_plan(loaded)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del plan
    tally_image(Tracing(), tally_job)
    return [levels[level] for level in sorted(levels)], planning, held


@contextmanager
def largest_patches() -> Iterator[None]:
    """As a terapixel would have them."""
    from segeval_dist.engine import sizes

    sizes._best_patch.cache_clear()
    with mock.patch.object(sizes, "PATCH_PIXELS", sizes.MAX_PATCH_PIXELS):
        yield


def estimate(campaign: Path, client_seconds: float, scheduler_seconds: float) -> None:
    levels, planning, held = trace(campaign)
    header("level of the tree", "tasks", "Mpx each", "time each", "sent to each", "made by each")
    for level, tasks in enumerate(levels):
        seconds, sent, made, pixels = map(statistics.mean, zip(*tasks, strict=True))
        sizes = f"{sent / 1e3:.0f} kB", f"{made / 1e6:.1f} MB"
        row(level or "patches", len(tasks), f"{pixels / 1e6:.0f}", f"{seconds * 1e3:.0f} ms", *sizes)
    root, patch = levels[-1][0], max(levels[0], key=lambda task: task.pixels)
    count, times = sum(map(len, levels)), TERAPIXEL / root.pixels
    print(f"\nA task costs the client {client_seconds / count * 1e3:.1f} ms", end=" ")
    print(f"and the scheduler {scheduler_seconds / count * 1e3:.1f} ms.")
    print(f"Planning takes {planning:.2f} s, and holds {held / 1e6:.1f} MB.")
    depth = 1 + ceil(log(TERAPIXEL / patch.pixels / 16, 4))
    # A join's cost follows its seams, so it grows as the side does, and each level below costs half.
    joins = root.seconds * times**0.5 * sum(2**-level for level in range(depth))
    work = times * sum(task.seconds for tasks in levels for task in tasks)
    handing_out = times * max(client_seconds, scheduler_seconds)
    print(
        f"1 Tpx is {times * count:,.0f} tasks, in {depth} levels of joins. Its plan holds {times * held / 1e6:.0f} MB."
    )
    header("cores", "planning", "computing", "handing out tasks", "last joins", "in all")
    for cores in (100, 1000):
        parts = times * planning, work / cores, handing_out, joins
        total = parts[0] + max(parts[1:3]) + parts[3]
        row(f"{cores:,}", *(f"{own:.0f} s" for own in (*parts, total)))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    options = parser.parse_args()
    small, main_job = survey(options.data, 512), survey(options.data, 16384)
    mosaics = {f"{side}², {side**2 / 1e9:.2f} Gpx": enlarged(main_job, side) for side in SIDES}
    many = {title: write(options.data, own) for title, own in VARIANTS.items() if own.images >= 500}
    print(machine())
    header("survey", "time", "memory")
    growth(mosaics | many, small)
    largest = enlarged(main_job, SIDES[-1])
    one, two = (on_workers(largest, main_job, count) for count in (1, 2))
    print(f"\nOne worker takes {one[0]:.1f} s, and two {two[0]:.1f} s: {one[0] / two[0]:.2f}× as fast.")
    with largest_patches():
        estimate(largest, *on_workers(largest, main_job, 2)[1:])


if __name__ == "__main__":
    main()
