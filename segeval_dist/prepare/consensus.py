"""One reference map from several experts, with its confidence."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import Labels, numbered
from segeval_dist.blocks.patterns import Patterns
from segeval_dist.campaign import Campaign, Rules
from segeval_dist.engine.runners import Runner, Start
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, decode
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import PlacedImage, open_image
from segeval_dist.layers.sharing import share_labels
from segeval_dist.layers.sources import Gridded
from segeval_dist.measures.masses import conjoin, first_best
from segeval_dist.prepare.output import drafted, full_paths, write_campaign
from segeval_dist.prepare.patches import each_patch
from segeval_dist.prepare.staple import Staple
from segeval_dist.prepare.zarr_writer import CHUNK, class_coding, create_array
from segeval_dist.values import file_name
from segeval_dist.views.raster_files import Layout, open_cog
from segeval_dist.window import Window

Offsets = dict[LayerKey, tuple[int, int]]
Decided = tuple[Window, Runs, Array, Array]  # with each code's class from 1, or 0; and its confidence


@dataclass(frozen=True)
class Judge:
    method: str
    rules: Rules
    experts: tuple[str, ...]  # of the whole campaign
    staple: Staple | None = None

    def said(self, patterns: Patterns) -> Array:
        """As `Staple` takes them."""
        said = np.full((len(patterns.values), len(self.experts)), -1, np.int16)
        said[:, [self.experts.index(name) for name in patterns.experts]] = np.maximum(patterns.values, -1)
        return said

    def shares(self, patterns: Patterns) -> Array:
        """Each pattern's belief in each class."""
        if self.staple:
            return self.staple.posterior(self.said(patterns))
        weights = self.rules.weight_of[patterns.grades]
        classes = np.arange(len(self.rules.classes or ()))
        masses = (
            (values[:, None] == classes) * own[:, None]
            for values, own in zip(patterns.values.T, weights.T, strict=True)
        )
        if self.method == "evidence":
            return conjoin(masses).pignistic()
        return np.asarray(reduce(np.add, masses) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))


def write_consensus(campaign: Campaign, method: str, ending: str, out: Path, start: Start) -> dict[str, Any]:
    """Also writes a campaign that has it as the only expert. Returns what `consensus.json` holds."""
    if campaign.classes is None:
        raise InputError(f"{campaign.source}: a consensus needs the campaign's `classes`. `segeval init` drafts them.")
    opener = Opener(campaign.places)
    labelled = [name for name, spec in campaign.images.items() if spec.present_experts]
    placed = [open_image(campaign, name, opener, with_sonar=False) for name in labelled]
    offsets = {one.image.name: _offsets(one) for one in placed}
    images = [image for image in map(_drawn, share_labels(campaign, placed)) if image.experts]
    if not images:
        raise InputError(f"{campaign.source}: a consensus needs experts who label areas. Add `experts`.")
    judge = Judge(method, campaign.rules, tuple(dict.fromkeys(name for image in images for name in image.experts)))
    report: dict[str, Any] = {
        "method": method,
        "classes": list(campaign.classes.values()),
        "experts": list(judge.experts),
    }
    with drafted(out) as folder, start() as runner:
        if method == "staple":
            counted = (part for image in images for part in each_patch(runner, image, CHUNK, partial(_count, judge)))
            patterns, pixels = reduce(_add_counts, counted, (np.empty((0, len(judge.experts)), np.int16), np.empty(0)))
            judge = replace(judge, staple=(staple := Staple.fit(patterns, pixels, len(campaign.classes))))
            report["reliability"] = dict(zip(judge.experts, staple.reliability.tolist(), strict=True))
        entries = {
            image.name: _write_image(campaign, image, offsets[image.name], judge, folder, ending, runner)
            for image in images
        }
        measures = [name for name in campaign.measures if name != "experts"] or ["confusion", "boundary"]
        write_campaign(campaign, folder, "consensus", measures=measures, images=entries)
        (folder / "consensus.json").write_text(json.dumps(report), encoding="utf-8")
    return report


def _offsets(placed: PlacedImage) -> Offsets:
    """Where the layers without coordinates lie on a grid that the experts have extended."""
    grid, offsets = placed.grid, {}
    for key, source in placed.sources.items():
        if key.role in (Role.MODEL, Role.SONAR, Role.ZONES) and isinstance(source, Gridded):
            spot = None if source.georef and grid.georef else grid.locate(source)
            if spot and spot.scale > 1 and grid.is_extended:
                raise InputError(
                    f"{source.name}: it has one value per tile, and would not fit a consensus on the grid as the "
                    "experts extend it. Name a `grid`."
                )
            if spot and grid.is_extended:
                offsets[key] = spot.corner[0] - grid.extent.top, spot.corner[1] - grid.extent.left
    return offsets


def _drawn(image: Image) -> Image:
    """With only the experts who label areas. The models stay where they decide which image a shared label is for."""
    drawn = (Role.EXPERT, Role.GRADES)
    kept = {key: layer for key, layer in image.layers.items() if key.role in drawn and not image.gives_points(key.name)}
    if not image.elsewhere:
        return replace(image, layers=kept, models=())
    return replace(image, layers=kept | {key: layer for key, layer in image.layers.items() if key.role is Role.MODEL})


def _patterns(judge: Judge, image: Image, patch: Window) -> Iterator[tuple[Window, Patterns]]:
    for block in image.blocks(patch, patch.parts((CHUNK, CHUNK)), judge.rules):
        if patterns := Patterns.of(block):
            yield block.window, patterns


def _count(judge: Judge, image: Image, patch: Window) -> tuple[Array, Array]:
    parts = ((judge.said(own), own.pixels * own.labelled.any(axis=1)) for _, own in _patterns(judge, image, patch))
    return reduce(_add_counts, parts, (np.empty((0, len(judge.experts)), np.int16), np.empty(0)))


def _add_counts(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    patterns, index = np.unique(np.vstack([first[0], second[0]]), axis=0, return_inverse=True)
    return patterns, np.bincount(index.ravel(), np.append(first[1], second[1]), len(patterns))


def _decide(judge: Judge, image: Image, patch: Window) -> list[Decided]:
    decided = []
    for window, patterns in _patterns(judge, image, patch):
        shares = judge.shares(patterns)
        best = shares.max(axis=1)
        has_class = patterns.labelled.any(axis=1) & (best > 0)
        first = first_best(shares)
        decided.append(
            (window, patterns.runs, (first + 1) * has_class, np.where(has_class, best, np.nan).astype(np.float32))
        )
    return decided


def _write_image(
    campaign: Campaign, image: Image, offsets: Offsets, judge: Judge, folder: Path, ending: str, runner: Runner
) -> dict[str, Any]:
    """Return its entry in the new campaign."""
    coding, name = class_coding(campaign), file_name(image.name)
    (folder / name).mkdir(parents=True)
    palette = numbered(0, len(coding.values or ()))
    with ExitStack() as stack:
        write_map, write_confidence = (
            stack.enter_context(_opened(folder / name / f"{kind}{ending}", image, *stored))
            for kind, stored in (
                ("consensus", (coding.dtype, coding.nodata)),
                ("confidence", (np.dtype(np.float32), np.nan)),
            )
        )
        for decided in each_patch(runner, image, CHUNK, partial(_decide, judge)):
            for window, runs, classes, confidence in decided:
                labels = Labels(runs._replace(codes=classes[runs.codes].astype(np.int32)), palette)
                write_map(window, coding.pixels(labels))
                write_confidence(window, decode(runs, confidence))
    spec = full_paths(campaign.images[image.name], campaign.places)
    entry = {key: spec[key] for key in ("sonar", "zones", "predictions") if spec.get(key)}
    # The new grid is the old one as the experts extended it, so a layer without coordinates keeps its place by offset.
    layers = {LayerKey(Role.MODEL, model): layer for model, layer in entry.get("predictions", {}).items()}
    for key, offset in offsets.items():
        (layers.get(key) or entry[key.name])["offset"] = list(offset)
    experts = campaign.images[image.name].present_experts.values()
    keys: dict[str, Any] = {"background": None} if all(expert.explains_blanks for expert in experts) else {}
    if image.elsewhere and image.georef:
        # It overlaps the consensus of other images, as the experts' labels did.
        keys["shared"], entry["grid"] = True, "experts.consensus"
    path = f"{name}/consensus{ending}"
    return entry | {"experts": {"consensus": {"path": path} | keys if keys else path}}


@contextmanager
def _opened(path: Path, image: Image, dtype: np.dtype[Any], nodata: float) -> Iterator[Callable[[Window, Array], None]]:
    if path.suffix == ".zarr":
        array = create_array(
            path, image.shape, dtype, nodata, image.georef, {"nodata": nodata} if nodata == nodata else {}
        )
        yield lambda window, pixels: array.__setitem__(window.slices, pixels)
    else:
        with open_cog(path, Layout(image.shape, dtype, nodata, image.georef)) as write:
            yield write
