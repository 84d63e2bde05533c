"""The work of a campaign, laid out before any pixel is read."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from segeval_dist.blocks.frame import Frame
from segeval_dist.campaign import Campaign, Rules
from segeval_dist.engine.sizes import Sizes, choose_sizes
from segeval_dist.engine.threads import map_on_threads
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.formats import Opener
from segeval_dist.layers.image import Image
from segeval_dist.layers.opening import open_image
from segeval_dist.layers.patterns import expand
from segeval_dist.measures import FAMILIES
from segeval_dist.window import Window

MAX_BLOCK = 8192
# How many far boundary points one image's blocks may hand on in all; see `blocks.frontier`.
FAR_POINTS = 2_000_000
OPENING_THREADS = 8


@dataclass(frozen=True)
class Job:
    """All that a worker needs to tally part of one image."""

    image: Image
    rules: Rules
    families: tuple[str, ...]
    sizes: Sizes
    far_allowance: int

    @property
    def window(self) -> Window:
        return Window.of(self.image.shape)

    def cut(self, window: Window) -> Self:
        return replace(self, image=self.image.cut(window))

    def without_layers(self) -> Self:
        return replace(self, image=replace(self.image, layers={}))

    def frame(self, block: Window) -> Frame:
        return Frame(block, self.image.shape, self.far_allowance)


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    families: tuple[str, ...]
    block: int | None
    jobs: dict[str, Job]  # by image
    started: float

    @property
    def pixels(self) -> int:
        return sum(job.window.area for job in self.jobs.values())

    @property
    def values(self) -> int:
        """The pixels of all the layers. Opening one costs as much as a million."""
        return sum(max(job.window.area, 10**6) * len(job.image.layers) for job in self.jobs.values())

    def refresh(self, image: str) -> None:
        """List an image's stores again."""
        self.jobs[image] = _job(self.campaign, Opener(self.campaign.folder), self.families, self.block, image)


def make_plan(campaign: Campaign, block: int | None = None) -> Plan:
    started = time.perf_counter()
    if block is not None and not 1 <= block <= MAX_BLOCK:
        raise InputError(f"The block side must be from 1 to {MAX_BLOCK} pixels, not {block}.")
    families, campaign, opener = families_of(campaign), expand(campaign), Opener(campaign.folder)
    names = [name for name, image in campaign.images.items() if image.present_experts]
    jobs = map_on_threads(partial(_job, campaign, opener, families, block), names, OPENING_THREADS)
    return Plan(campaign, families, block, dict(zip(names, jobs, strict=True)), started)


def families_of(campaign: Campaign) -> tuple[str, ...]:
    for name in campaign.measures:
        if name not in (*FAMILIES, "all"):
            mend = suggest(name, [*FAMILIES, "all"])
            raise InputError(f"{campaign.source}: measures: '{name}' is not a family of measures. {mend}")
    return tuple(name for name in FAMILIES if name in campaign.measures or "all" in campaign.measures)


def _job(campaign: Campaign, opener: Opener, families: tuple[str, ...], block: int | None, name: str) -> Job:
    image, rules = open_image(campaign, name, opener), campaign.rules
    sizes = choose_sizes(image, rules.tile, block)
    searches = Window.of(image.shape).coarsened(sizes.block).area * len(image.models) * len(image.experts)
    return Job(image, rules, families, sizes, max(FAR_POINTS // searches, sum(sizes.block)))
