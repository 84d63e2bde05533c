"""The work of a campaign, laid out before any pixel is read."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import lcm
from typing import Self

from segeval_dist.blocks.block import LINKS, LayerKey, Role
from segeval_dist.blocks.counts import Count
from segeval_dist.blocks.findings import Findings
from segeval_dist.blocks.frame import Frame
from segeval_dist.campaign import Campaign, Places, Rules
from segeval_dist.campaign.rules import ONE_CELL
from segeval_dist.engine.checkpoints import Checkpoints
from segeval_dist.engine.sizes import Sizes, choose_sizes
from segeval_dist.engine.support import Support, check_request, check_support, images_to_score, reads_sonar
from segeval_dist.engine.threads import map_while_waiting
from segeval_dist.errors import InputError
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import PlacedImage, open_image
from segeval_dist.layers.patterns import expand
from segeval_dist.layers.sharing import share_labels
from segeval_dist.layers.stores.s3 import dropping_requests
from segeval_dist.measures import FAMILIES
from segeval_dist.measures.overlap import OTHER_TILES, OVERLAP
from segeval_dist.measures.sketch import SKETCH
from segeval_dist.values import Json
from segeval_dist.window import Cells, Window, step_for

MAX_BLOCK, MOST_BLOCKS = 8192, 1 << 24
# How many far boundary points one image's blocks may hand on in all; see `blocks.frontier`.
FAR_POINTS = 2_000_000
OPENING_THREADS = 16
# Intervals resample cells, unless there are so many images that they can resample those. Short of that, an image's
# cells do not depend on the others, or a new image would outdate their checkpoints.
MOST_CELLS, LEAST_CELL_SIDE, MANY_IMAGES = 144, 64, 64
SKETCH_CELLS = (512**2, 128**2)  # for few images, and for many


@dataclass(frozen=True)
class Job:
    """All that a worker needs to tally part of one image."""

    image: Image
    rules: Rules
    talliers: tuple[str, ...]
    sizes: Sizes
    searches: int  # for the nearest boundary, in a block
    checkpoints: Checkpoints | None = None

    @property
    def subjects(self) -> tuple[str, ...]:
        """What its tallies are of: each model, and "" for the experts among themselves."""
        return (*self.image.models, *[""] * (self.rules.ceiling and self.rules.among_experts))

    @property
    def window(self) -> Window:
        return Window.of(self.image.shape)

    def cut(self, window: Window) -> Self:
        return replace(self, image=self.image.cut(window))

    def sketched(self, cells: int, alone: bool) -> Self:
        """It also finds where the models are wrong, or does nothing else."""
        rules = replace(self.rules, sketch_step=step_for(self.image.shape, cells))
        return replace(self, rules=rules, talliers=(*(() if alone else self.talliers), SKETCH.id))

    def only(self, subjects: Sequence[str]) -> Self:
        models = tuple(model for model in self.image.models if model in subjects)
        layers = {
            key: own for key, own in self.image.layers.items() if key.role is not Role.MODEL or key.name in models
        }
        elsewhere = {key: layer for key, layer in self.image.elsewhere.items() if key.name in models}
        image = replace(self.image, models=models, layers=layers, elsewhere=elsewhere)
        return replace(self, image=image, rules=replace(self.rules, among_experts="" in subjects))

    def fitted(self, block: int | None, thread_bytes: int | None) -> Self:
        """With its blocks of this side, or else of one that suits its chunks and a thread's memory."""
        sizes = choose_sizes(self.image, lcm(self.rules.tile, *self.rules.other_tiles), block, thread_bytes)
        return replace(self, sizes=sizes)

    @property
    def far_allowance(self) -> int:
        searches = self.window.coarsened(self.sizes.block).area * self.searches
        return max(FAR_POINTS // max(searches, 1), sum(self.sizes.block))

    def without_layers(self) -> Self:
        return replace(self, image=replace(self.image, layers={}, elsewhere={}))

    def facts(self, findings: Findings | None) -> Json:
        """What the result records about its image. `findings` are those of the whole image, once it is tallied."""
        image = self.image
        layers = [self._layer_facts(key, findings) for key in image.layers]
        place = image.georef.facts() if image.georef else {}
        return {"shape": list(image.shape), **place, "block": list(self.sizes.block), "layers": layers}

    def _layer_facts(self, key: LayerKey, findings: Findings | None) -> Json:
        layer = self.image.layers[key]
        facts = {"role": key.role.value, "name": key.name, **layer.facts()}
        if findings and "files" in facts:
            facts["overlapping_pixels"] = findings.disputed.get(key, 0)
        if findings and key.role is Role.EXPERT:
            facts["labelled"] = findings.counts.get(Count("labelled", key), 0)
        if key.role in (Role.EXPERT, Role.MODEL) and (fill := layer.fill()) and (chunks := fill.chunks):
            facts["fill_class"] = self.rules.class_name(fill.label)
            facts["stored_chunks"], facts["absent_chunks"] = chunks.stored, chunks.absent
        if self.checkpoints:
            facts["version"] = self.image.versions[key][:16]
        return facts

    def frame(self, block: Window) -> Frame:
        return Frame(block, self.image.shape, self.far_allowance)


@dataclass(frozen=True)
class Plan:
    written: Campaign  # as its file has it
    campaign: Campaign  # with the images that its patterns give
    support: Support
    block: int | None
    jobs: dict[str, Job]  # by image
    started: float
    checkpoints: Checkpoints | None = None
    is_sketched: bool = False
    thread_bytes: int | None = None

    @property
    def pixels(self) -> int:
        return sum(job.window.area for job in self.jobs.values())

    @property
    def values(self) -> int:
        """The pixels of all the layers. Opening one costs as much as a million."""
        return sum(max(job.window.area, 10**6) * len(job.image.layers) for job in self.jobs.values())

    def input_paths(self) -> set[str]:
        """All that the campaign reads or names, so that no output takes the place of one."""
        specs = (layer for image in self.campaign.images.values() for layer in image.layers())
        places = self.campaign.places
        named = {places.real(path) for layer in specs for path in layer.paths if isinstance(path, str)}
        return named.union(*(job.image.files for job in self.jobs.values()))

    def sketched(self, alone: bool = False) -> Self:
        """Region ids match nothing, so where the values may be those, the sketches wait until it is known."""
        if not alone and self.campaign.classes is None and "confusion" not in self.support.families:
            return self
        jobs = {name: job.sketched(self._sketch_cells, alone) for name, job in self.jobs.items()}
        return replace(self, jobs=jobs, is_sketched=True)

    @property
    def _sketch_cells(self) -> int:
        return SKETCH_CELLS[len(self.jobs) >= MANY_IMAGES]

    def fitted(self, thread_bytes: int | None) -> Self:
        """To the memory of the threads that will run it."""
        if thread_bytes is None:
            return self
        jobs = {name: job.fitted(self.block, thread_bytes) for name, job in self.jobs.items()}
        return replace(self, jobs=jobs, thread_bytes=thread_bytes)

    def inputs(self, findings: Mapping[str, Findings] = {}) -> Json:
        return {name: job.facts(findings.get(name)) for name, job in self.jobs.items()}

    def refresh(self, image: str) -> None:
        """List an image's stores again."""
        # Labels that it shares with other images depend on their layers too.
        shares = self.campaign.shares_labels(image)
        opened = _open_images(self.campaign, list(self.jobs) if shares else [image], self.checkpoints)[image]
        cells = _cells(self.campaign, opened, len(self.jobs))
        job = make_job(opened, self.campaign.rules, self.support.families, self.block, cells)
        job = job.sketched(self._sketch_cells, alone=False) if self.is_sketched else job
        self.jobs[image] = replace(job.fitted(self.block, self.thread_bytes), checkpoints=self.checkpoints)


def make_plan(written: Campaign, block: int | None = None, checkpoints: Checkpoints | None = None) -> Plan:
    started = time.perf_counter()
    check_block(block)
    check_request(written)
    campaign, rules = expand(written), written.rules
    images = list(_open_images(campaign, images_to_score(campaign), checkpoints).values())
    support = check_support(campaign, images)
    jobs = {
        image.name: replace(
            make_job(image, rules, support.families, block, _cells(campaign, image, len(images))),
            checkpoints=checkpoints,
        )
        for image in images
    }
    return Plan(written, campaign, support, block, jobs, started, checkpoints)


def places_of(campaign: Campaign, checkpoints: Checkpoints | None) -> Places:
    return replace(campaign.places, for_reuse=checkpoints is not None)


def _open_images(campaign: Campaign, names: list[str], checkpoints: Checkpoints | None) -> dict[str, Image]:
    opener = Opener(places_of(campaign, checkpoints))
    with_sonar = reads_sonar(campaign)

    def opening(name: str) -> PlacedImage:
        placed = open_image(campaign, name, opener, with_sonar)
        # Counting the chunks in shards waits on the store too, and the counts are kept.
        for fill in placed.image.fills.values():
            for count_chunks in fill.chunk_counters:
                count_chunks()
        return placed

    with dropping_requests():
        placed = map_while_waiting(opening, names, OPENING_THREADS)
    return {image.name: image for image in share_labels(campaign, placed)}


def check_block(block: int | None) -> None:
    if block is not None and not 1 <= block <= MAX_BLOCK:
        raise InputError(f"The block side must be from 1 to {MAX_BLOCK} pixels, not {block}.")


def _cells(campaign: Campaign, image: Image, images: int) -> Cells:
    wanted = MOST_CELLS if campaign.intervals and images < MANY_IMAGES else 1
    return Cells.of(image.shape, wanted, LEAST_CELL_SIDE)


def make_job(
    image: Image, rules: Rules, families: tuple[str, ...], block: int | None = None, cells: Cells = ONE_CELL
) -> Job:
    if "partition" not in families:
        image = replace(image, layers={key: layer for key, layer in image.layers.items() if key.role not in LINKS})
    talliers = tuple(dict.fromkeys(tallier.id for name in families for tallier in FAMILIES[name].talliers))
    # The human ceiling is always given in the confusion family's scores.
    talliers += (OVERLAP.id,) * ("experts" in families and OVERLAP.id not in talliers)
    talliers += (OTHER_TILES.id,) * ("confusion" in families and bool(rules.other_tiles))
    rules = replace(rules, ceiling="experts" in families, cells=cells)
    sizes = choose_sizes(image, lcm(rules.tile, *rules.other_tiles), block)
    if (blocks := Window.of(image.shape).coarsened(sizes.block).area) > MOST_BLOCKS:
        raise InputError(f"'{image.name}' would be {blocks:,} blocks, and the most is {MOST_BLOCKS:,}. Raise --block.")
    return Job(image, rules, talliers, sizes, len(image.models) * len(image.experts))
