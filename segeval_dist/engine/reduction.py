"""One image's tree of tasks: patches at the leaves, joined up to 4 × 4 at first, and 2 × 2 from there on."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from segeval_dist.engine import regions, reuse
from segeval_dist.engine.plan import Job
from segeval_dist.engine.regions import Region
from segeval_dist.engine.runners import Runner, Tasks
from segeval_dist.window import Window

FAN = 4


def tally_image(runner: Runner, job: Job, advance: Callable[[int], None] = lambda _: None) -> Region:
    """`advance` is told the pixels of each patch that is done."""
    told = []

    def compute(rest: Job) -> Region:
        told.append(True)
        return _reduce(runner, rest, advance)

    with job.image.explaining():
        region = reuse.reusing(job, job.window, compute)
    if not told:
        advance(job.window.area)
    return region


def _reduce(runner: Runner, job: Job, advance: Callable[[int], None]) -> Region:
    with runner.tasks() as tasks:
        root = _submit_region(tasks, job, job.window, advance)
        if root is None:
            return Region.blank(job.window)
        if job.window.coarsened(job.sizes.block).area == 1:
            outcome = tasks.result(root)
        else:
            outcome = tasks.result(tasks.submit(regions.finished, root))
        if not isinstance(outcome, Region):
            outcome = tasks.result(_submit_revisits(tasks, job, root, outcome))
        assert isinstance(outcome, Region)
        return outcome


def _submit_region(tasks: Tasks, job: Job, window: Window, advance: Callable[[int], None]) -> Any:
    """The future of a region, or None where it is known to be blank.

    The walk is depth first, so a region is joined, and its parts freed, while later ones are still read.
    """
    size = job.sizes.patch
    patches = max(window.coarsened(size).shape)
    if patches == 1:
        if not job.image.may_be_scored(window):
            advance(window.area)
            return None
        return tasks.submit_read(
            partial(reuse.tally_patch, job.cut(window), window), done=partial(advance, window.area)
        )
    # Above the first level the seams are long, and a join holds all of its own at once.
    step = 1 if patches <= FAN else 1 << (patches - 1).bit_length() - 1
    layout = window.split((size[0] * step, size[1] * step))
    futures = {part: _submit_region(tasks, job, part, advance) for row in layout for part in row}
    if all(future is None for future in futures.values()):
        return None
    parts = [Region.blank(part) if future is None else future for part, future in futures.items()]
    return tasks.submit(partial(regions.join, job.without_layers(), len(layout[0])), *parts)


def _submit_revisits(tasks: Tasks, job: Job, root: Any, deferred: frozenset[Window]) -> Any:
    by_patch = defaultdict(list)
    for window in sorted(deferred):
        by_patch[window.coarsened(job.sizes.patch)].append(window)
    # A counter in base FAN²: `levels[k]` holds the futures that each stand for FAN^2k patches.
    levels: dict[int, list[Any]] = defaultdict(list)
    revisit = partial(reuse.revisit, reuse.image_key(job))
    for windows in by_patch.values():
        patch = windows[0]
        for window in windows:
            patch = patch.hull(window)
        levels[0].append(tasks.submit_read(partial(revisit, job.cut(patch), patch, windows), root))
        level = 0
        while len(levels[level]) == FAN**2:
            levels[level + 1].append(tasks.submit(regions.merge, *levels.pop(level)))
            level += 1
    rest = [future for futures in levels.values() for future in futures]
    return tasks.submit(partial(regions.absorb, job.without_layers()), root, *rest)
