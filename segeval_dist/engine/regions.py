"""What the workers do: tally the blocks of a patch, and join neighbouring regions into larger ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from segeval_dist.blocks.block import Block, LayerKey
from segeval_dist.blocks.findings import Findings
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.outline import Outline
from segeval_dist.engine.plan import Job
from segeval_dist.measures import TALLIERS, Tallies, TallyKey
from segeval_dist.measures.family import Tally
from segeval_dist.window import Window


@dataclass(frozen=True)
class Region:
    """A rectangle of an image, reduced to its tallies and what its neighbours need."""

    outline: Outline
    tallies: Tallies
    blocks: int  # that held labels
    findings: Findings
    reused: int = 0  # for each of the job's subjects, the blocks that checkpoints spared from being read
    trouble: str = ""  # why a checkpoint was not written

    @classmethod
    def blank(cls, window: Window) -> Region:
        return cls(Outline(window, {}), {}, 0, Findings.total([]))

    @property
    def deferred(self) -> frozenset[Window]:
        return frozenset().union(*(tally.deferred for tally in self.tallies.values()))


def tally_patch(job: Job, patch: Window) -> Region:
    windows = list(patch.parts(job.sizes.block))
    tally_block = partial(_tally_block, job, {key: fill.label for key, fill in job.image.fills.items()})
    regions = list(map(tally_block, job.image.blocks(patch, windows, job.rules), windows, strict=True))
    return join(job, sum(window.top == patch.top for window in windows), *regions)


def _tally_block(job: Job, fill_labels: Mapping[LayerKey, int], block: Block, window: Window) -> Region:
    frame, fresh = job.frame(window), _tally(block, job.talliers)
    has_seams = not frame.is_whole and any(TALLIERS[name].needs_seams for name in job.talliers)
    outline = Outline.of(block, window) if has_seams else Outline(window, {})
    tallies = {key: tally.settle(frame, job.rules) for key, tally in fresh.items()}
    region = Region(outline, tallies, int(not block.is_blank), Findings.of(block, fill_labels))
    if frame.is_whole and region.deferred:
        # The only block is still at hand, so a second pass needs no second read.
        return absorb(job, region, _revisit_block(job, region, fresh, window))
    return region


def join(job: Job, across: int, *regions: Region) -> Region:
    """Join regions that are given in reading order, `across` to a row."""
    if len(regions) == 1:
        return regions[0]
    parts = [region.tallies for region in regions]

    def sew(first: Outline, second: Outline) -> Outline:
        outline, seam = first.join(second, job.image.shape, job.rules)
        parts.append(_tally(seam, (name for name in job.talliers if TALLIERS[name].needs_seams)))
        return outline

    outlines = [region.outline for region in regions]
    outline = reduce(sew, (reduce(sew, outlines[at : at + across]) for at in range(0, len(outlines), across)))
    frame = Frame(outline.window, job.image.shape)
    if frame.is_whole:
        outline = Outline(outline.window, {})
    blocks, reused = sum(region.blocks for region in regions), sum(region.reused for region in regions)
    findings = Findings.total(region.findings for region in regions)
    trouble = max(region.trouble for region in regions)
    return Region(outline, _settle(job, frame, parts), blocks, findings, reused, trouble)


def revisit(job: Job, patch: Window, windows: Sequence[Window], whole: Region) -> Tallies:
    """Read deferred blocks again, now that the whole image's boundaries are known."""
    parts = []
    for window, block in zip(windows, job.image.blocks(patch, windows, job.rules), strict=True):
        waiting = {key.tallier for key, tally in whole.tallies.items() if window in tally.deferred}
        parts.append(_revisit_block(job, whole, _tally(block, waiting), window))
    return merge(*parts)


def _revisit_block(job: Job, whole: Region, fresh: Tallies, window: Window) -> Tallies:
    waiting = {key: tally for key, tally in whole.tallies.items() if window in tally.deferred}
    return {key: tally.revisit(fresh[key], job.frame(window), job.rules) for key, tally in waiting.items()}


def absorb(job: Job, whole: Region, *revisits: Tallies) -> Region:
    tallies = _settle(job, Frame(job.window, job.image.shape), [whole.tallies, *revisits])
    return replace(whole, tallies=tallies)


def finished(whole: Region) -> Region | frozenset[Window]:
    """The region if it is final, else only its deferred blocks, so that its points stay on the cluster."""
    return whole.deferred or whole


def merge(*parts: Tallies) -> Tallies:
    return {key: type(tallies[0]).merge(tallies) for key, tallies in _by_key(parts).items()}


def _by_key(parts: Iterable[Tallies]) -> dict[TallyKey, list[Tally]]:
    by_key = defaultdict(list)
    for part in parts:
        for key, tally in part.items():
            by_key[key].append(tally)
    return by_key


def _tally(block: Block, talliers: Iterable[str]) -> Tallies:
    return {TallyKey(name, *pair): tally for name in talliers for pair, tally in TALLIERS[name].tally(block).items()}


def _settle(job: Job, frame: Frame, parts: Iterable[Tallies]) -> Tallies:
    """Each is settled before the next is merged, as it is largest between the two."""
    return {key: type(own[0]).merge(own).settle(frame, job.rules) for key, own in _by_key(parts).items()}
