"""What the workers do: tally the blocks of a patch, and join neighbouring regions into larger ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from segeval_dist.blocks.block import Block
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.outline import Outline
from segeval_dist.engine.plan import Job
from segeval_dist.measures import FAMILIES, Tallies, TallyKey
from segeval_dist.window import Window


@dataclass(frozen=True)
class Region:
    """A rectangle of an image, reduced to its tallies and what its neighbours need."""

    outline: Outline
    tallies: Tallies
    blocks: int  # that held labels

    @classmethod
    def blank(cls, window: Window) -> "Region":
        return cls(Outline(window, {}), {}, 0)

    @property
    def deferred(self) -> frozenset[Window]:
        return frozenset().union(*(tally.deferred for tally in self.tallies.values()))


def tally_patch(job: Job, patch: Window) -> Region:
    windows = list(patch.parts(job.sizes.block))
    regions = list(map(partial(_tally_block, job), job.image.blocks(patch, windows, job.rules), windows))
    return join(job, sum(window.top == patch.top for window in windows), *regions)


def _tally_block(job: Job, block: Block, window: Window) -> Region:
    frame = job.frame(window)
    has_seams = not frame.is_whole and any(FAMILIES[name].needs_seams for name in job.families)
    outline = Outline.of(block, window) if has_seams else Outline(window, {})
    return Region(outline, _settle(job, _tally(job, block), frame), int(not block.is_blank))


def join(job: Job, across: int, *regions: Region) -> Region:
    """Join regions that are given in reading order, `across` to a row."""
    if len(regions) == 1:
        return regions[0]
    parts = [region.tallies for region in regions]

    def sew(first: Outline, second: Outline) -> Outline:
        outline, seam = first.join(second, job.image.shape, job.rules)
        parts.append(_tally(job, seam))
        return outline

    outlines = [region.outline for region in regions]
    outline = reduce(sew, (reduce(sew, outlines[at : at + across]) for at in range(0, len(outlines), across)))
    frame = Frame(outline.window, job.image.shape)
    if frame.is_whole:
        outline = Outline(outline.window, {})
    return Region(outline, _settle(job, merge(*parts), frame), sum(region.blocks for region in regions))


def revisit(job: Job, patch: Window, windows: Sequence[Window], whole: Region) -> Tallies:
    """Read deferred blocks again, now that the whole image's boundaries are known."""
    parts = [
        {
            key: whole.tallies[key].revisit(fresh, job.frame(window), job.rules)
            for key, fresh in _tally(job, block).items()
            if window in whole.tallies[key].deferred
        }
        for window, block in zip(windows, job.image.blocks(patch, windows, job.rules), strict=True)
    ]
    return merge(*parts)


def absorb(job: Job, whole: Region, *revisits: Tallies) -> Region:
    tallies = _settle(job, merge(whole.tallies, *revisits), Frame(job.window, job.image.shape))
    return replace(whole, tallies=tallies)


def finished(whole: Region) -> Region | frozenset[Window]:
    """The region if it is final, else only its deferred blocks, so that its points stay on the cluster."""
    return whole.deferred or whole


def merge(*parts: Tallies) -> Tallies:
    by_key = defaultdict(list)
    for part in parts:
        for key, tally in part.items():
            by_key[key].append(tally)
    return {key: type(tallies[0]).merge(tallies) for key, tallies in by_key.items()}


def _tally(job: Job, block: Block) -> Tallies:
    families: Iterable[str] = (name for name in job.families if FAMILIES[name].needs_seams or not block.is_seam)
    return {TallyKey(name, *pair): tally for name in families for pair, tally in FAMILIES[name].tally(block).items()}


def _settle(job: Job, tallies: Tallies, frame: Frame) -> Tallies:
    return {key: tally.settle(frame, job.rules) for key, tally in tallies.items()}
