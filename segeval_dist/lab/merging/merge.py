"""Runs every merge of each labelled image, and writes the curves and the partitions that the measures choose."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from segeval_dist.blocks.block import SONAR, ZONES, Role
from segeval_dist.campaign import Campaign, Rules
from segeval_dist.campaign.sections import FileSpec
from segeval_dist.engine.plan import make_job
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.runners import Runner, Start, run_each
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.lab.extras import require
from segeval_dist.lab.making import Ground
from segeval_dist.lab.merging import curves, hierarchy
from segeval_dist.lab.merging.features import DEFAULT_CNN, Features, Filters, Lacunarity
from segeval_dist.lab.merging.superpixels import (
    PART,
    REDUCED_PIXELS,
    SUPERPIXELS,
    Survey,
    normalised_cuts,
    survey_part,
    with_halo,
)
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.patterns import SLOT
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.arrays import in_memory
from segeval_dist.measures.family import averaged
from segeval_dist.measures.partition import CROSSINGS, Crossings
from segeval_dist.measures.partition_scores import Tables
from segeval_dist.prepare.output import drafted
from segeval_dist.prepare.zarr_writer import Coding, write_labels
from segeval_dist.values import Json, file_name
from segeval_dist.views.overviews import sample_whole
from segeval_dist.views.painting import limits_of
from segeval_dist.window import Window, step_for

MOST_CUTS = 200


@dataclass(frozen=True)
class Request:
    features: Sequence[str] = ("lacunarity",)
    comparisons: Sequence[str] = tuple(hierarchy.COMPARISONS)
    superpixels: str | None = None  # a path, which may hold `{image}`
    nodata: Sequence[str] | None = None
    count: int = 30
    cnn: str = DEFAULT_CNN


def merge(campaign: Campaign, request: Request, out: Path, start: Start) -> Json:
    """Returns what `merge.json` holds."""
    if request.superpixels is None:
        require("lab", "Making superpixels")
    if not 2 <= request.count <= MOST_CUTS:
        raise InputError(f"--count must be from 2 to {MOST_CUTS}. For more, give your own --superpixels.")
    grounds = list(_open(campaign, request))
    features: dict[str, Features] = {
        kind: Filters.load(request.cnn) if kind == "cnn" else Lacunarity() for kind in request.features
    }
    rules, sections = campaign.rules, {}
    with drafted(out) as folder, start() as runner:
        for image, offset in grounds:
            with image.explaining():
                sections[image.name] = (
                    _merge_image(runner, image, rules, request, features, folder / file_name(image.name)) | offset
                )
        report = {"mean_wl_rand": curves.mean_wl_rand(sections), "images": sections}
        (folder / "merge.json").write_text(json.dumps(report))
        curves.write_curves(sections, folder)
    return report


def _open(campaign: Campaign, request: Request) -> Iterator[tuple[Image, Json]]:
    """Given superpixels are opened as zones, whose values need no legend."""
    opener, found = Opener(campaign.places), False
    for name, spec in campaign.images.items():
        if spec.sonar and spec.present_experts:
            path = request.superpixels and request.superpixels.replace(SLOT, name)
            zones = FileSpec.model_validate({"path": path, "nodata": request.nodata}) if path else None
            own = campaign.model_copy(
                update={"images": campaign.images | {name: spec.model_copy(update={"zones": zones})}}
            )
            image = (ground := Ground.open(own, name, opener, with_sonar=True)).image
            layers = {
                SUPERPIXELS if key == ZONES else key: layer
                for key, layer in image.layers.items()
                if key.role is not Role.MODEL
            }
            if not all(map(image.gives_points, image.experts)):
                found = True
                yield replace(image, layers=layers, models=(SUPERPIXELS.name,), zone_names=None), ground.offset
    if not found:
        raise InputError(f"{campaign.source}: merging needs an image with a `sonar` and an expert who labels areas.")


def _merge_image(
    runner: Runner, image: Image, rules: Rules, request: Request, features: Mapping[str, Features], folder: Path
) -> Json:
    reduced = sample_whole(runner, image, SONAR, step := step_for(image.shape, REDUCED_PIXELS))
    if np.isnan(reduced).all():
        raise InputError(f"{image.layers[SONAR].name}: it has no value on the grid. Check its `nodata`.")
    if SUPERPIXELS not in image.layers:
        cuts = in_memory(normalised_cuts(reduced, request.count), "the superpixels")
        layer: Layer = RasterLayer(cuts.name, cuts, OpenLegend(0, (0,), None), (0, 0), step, "enlarged")
        image = replace(image, layers=image.layers | {SUPERPIXELS: layer})
    survey = _survey(runner, image, features, rules.value_range or _limits(reduced))
    tables = _tables(runner, image, rules, survey.values)
    touching = survey.values.searchsorted(survey.touching)
    ways = list(product(features, dict.fromkeys(request.comparisons)))
    traces = (
        partial(_trace, survey.areas, survey.histograms[kind], touching, way, tables, rules) for kind, way in ways
    )
    found = [
        {"features": kind, "comparison": way} | own
        for (kind, way), own in zip(ways, run_each(runner, traces), strict=True)
    ]
    chosen = curves.choices(found)
    _write(runner, image, survey.values, np.arange(1, survey.values.size + 1), folder / "superpixels.zarr")
    for measure, choice in chosen.items():
        curve = found[ways.index((choice["features"], choice["comparison"]))]
        owners = hierarchy.owners_after(survey.values.size, curve["merges"][: survey.values.size - choice["segments"]])
        _write(runner, image, survey.values, owners, folder / f"{measure}.zarr")
    for curve in found:
        curve["merges"] = [[kept + 1, taken + 1] for kept, taken in curve["merges"]]
    return {"superpixels": survey.values.size, "chosen": chosen, "curves": found}


def _limits(reduced: Array) -> tuple[float, float]:
    """The reduced image has lost its speckle, which reaches farther."""
    low, high = limits_of(reduced)
    return max(low - (high - low) / 4, min(low, 0) if low >= 0 else -np.inf), high + (high - low) / 4


def _survey(runner: Runner, image: Image, features: Mapping[str, Features], limits: tuple[float, float]) -> Survey:
    image = replace(image, layers={key: image.layers[key] for key in (SONAR, SUPERPIXELS)})
    parts = Window.of(image.shape).parts((PART, PART))
    surveys = (partial(survey_part, features, limits, image.cut(with_halo(part, image)), part) for part in parts)
    survey: Survey = reduce(add, run_each(runner, surveys))
    if not survey.values.size:
        raise InputError(f"{image.layers[SUPERPIXELS].name}: it has no superpixel on the grid. Check --nodata.")
    return survey


def _tables(runner: Runner, image: Image, rules: Rules, superpixels: Array) -> dict[str, Tables]:
    """By expert."""
    image = replace(image, layers={key: layer for key, layer in image.layers.items() if key != SONAR})
    job = replace(make_job(image, rules, ("partition",)), talliers=(CROSSINGS.id,))
    tallies = tally_image(runner, job).tallies
    return {
        key.expert: tally.tables(rules.connected, None, partial(hierarchy.by_superpixel, superpixels=superpixels))
        for key, tally in sorted(tallies.items(), key=lambda item: item[0])
        if isinstance(tally, Crossings)
    }


def _trace(
    areas: Array, histograms: Array, touching: Array, way: str, tables: Mapping[str, Tables], rules: Rules
) -> Json:
    done = list(hierarchy.merges(areas, histograms, touching, way))
    by_expert = {expert: (own.labelled, hierarchy.scores_along(own, done)) for expert, own in tables.items()}
    steps = [
        averaged(rules, {("", expert): (labelled, curve[step]) for expert, (labelled, curve) in by_expert.items()})
        for step in range(len(done) + 1)
    ]
    scores: dict[str, Any] = {key: [own.get(key) for own in steps] for key in hierarchy.MEASURES}
    return {"merges": done, "segments": list(range(len(areas), 0, -1)), "scores": scores}


def _write(runner: Runner, image: Image, superpixels: Array, owners: Array, path: Path) -> None:
    coding = Coding(np.dtype(np.uint16), 0, recoded=dict(zip(superpixels.tolist(), owners.tolist(), strict=True)))
    write_labels(runner, image, SUPERPIXELS, coding, path)
