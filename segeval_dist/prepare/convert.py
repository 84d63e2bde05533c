"""A campaign's layers, or a single file, as Zarr on the grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segeval_dist.blocks.block import LINKS, SONAR, ZONES, LayerKey, Role
from segeval_dist.campaign import Campaign, Places
from segeval_dist.engine.local import Inline
from segeval_dist.engine.runners import Runner, Start
from segeval_dist.engine.support import reads_sonar
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.dense_layer import DenseLayer
from segeval_dist.layers.geo import PIXELS
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import layer_specs, open_sources, place_image, without_other_ground
from segeval_dist.layers.placing import place_amounts
from segeval_dist.layers.sources import Gridded, Source, VectorSource, rasters_of
from segeval_dist.prepare.contents import contents_of
from segeval_dist.prepare.output import drafted, full_paths, mark_shared, write_campaign
from segeval_dist.prepare.zarr_writer import Coding, class_coding, narrowest, write_amounts, write_labels
from segeval_dist.values import file_name


def convert_campaign(campaign: Campaign, images: Sequence[str], only: Sequence[str], out: Path, start: Start) -> None:
    """Without `only`, also write a campaign that scores the new layers as this one scores the old."""
    opener = Opener(campaign.places)
    known = {key.name for name in images for key in layer_specs(campaign.images[name])}
    for name in set(only) - known:
        raise InputError(f"{campaign.source}: there is no layer '{name}'. {suggest(name, sorted(known))}")
    with drafted(out) as folder, start() as runner:
        folder.mkdir()
        entries = {name: _convert_image(campaign, name, opener, only, folder, runner) for name in images}
        if not any(folder.iterdir()):
            raise InputError(
                f"{campaign.source}: no labelled image has a map called {' or '.join(only) or 'anything'}."
            )
        if not only:
            if len(entries) < len(campaign.images):
                for name, entry in entries.items():
                    mark_shared(campaign, name, entry)
            write_campaign(campaign, folder, images=entries)


def convert_file(
    layer: dict[str, Any], like: str | None, grid: dict[str, Any] | None, out: Path, start: Start
) -> Coding:
    """Numbers keep their values. Text and colours are numbered from 1."""
    opener, classes = Opener(Places(Path.cwd())), None
    image = {
        "predictions": {"none": None},
        "experts": {"layer": layer},
        "sonar": like,
        "grid": "sonar" if like else grid,
    }
    spec = Campaign(images={"image": image}).images["image"].present_experts["layer"]
    contents = contents_of(opener.open(spec, "the layer"), spec, Inline(), only_named=True)
    if contents.named:
        classes = dict(enumerate(contents.named, 1))
        image["experts"] = {"layer": layer | {"classes": {name: name for name in contents.named}}}
    campaign = Campaign(classes=classes, images={"image": image})
    sources, key = open_sources(campaign, "image", opener), LayerKey(Role.EXPERT, "layer")
    placed = place_image(campaign, "image", sources).image
    if placed.gives_points("layer"):
        raise InputError(f"{spec.path}: points stay points, as two in one pixel both count. Use the file as it is.")
    coding = _coding(campaign, key, sources[key])
    with drafted(out) as path, start() as runner:
        write_labels(runner, placed, key, coding, path)
    return coding


def _convert_image(
    campaign: Campaign, name: str, opener: Opener, only: Sequence[str], folder: Path, runner: Runner
) -> dict[str, Any]:
    """Return the image's entry in the new campaign."""
    spec = campaign.images[name]
    if not spec.present_experts and not (spec.sonar and reads_sonar(campaign)):
        return dict(full_paths(spec, campaign.places))
    sources = open_sources(campaign, name, opener)
    whole = place_image(campaign, name, sources)
    of_models = without_other_ground(campaign, whole, [Role.MODEL])
    entry: dict[str, Any] = {"predictions": dict.fromkeys(campaign.models), "experts": {}}
    # A copy for each image would count the labels that they share once in each.
    shared = {expert for expert, layer in spec.present_experts.items() if campaign.is_shared(layer)}
    for key, source in sources.items():
        image, grid, _ = of_models if key.role is Role.MODEL else whole
        # Beside a shared file, a map without coordinates keeps its place by an offset.
        has_offset = shared and not image.georef and (grid.is_extended or getattr(source, "offset", None))
        offset = {"offset": list(grid.extent[:2])} if has_offset else {}
        path = f"{file_name(name)}/{'sonar' if key == SONAR else f'{key.role}-{file_name(key.name)}'}.zarr"
        if only and key.name not in only:
            continue
        wanted = key.role is Role.MODEL and (model := spec.predictions[key.name]) and model.probability
        if isinstance(source, Gridded) and (key == SONAR or wanted):
            nodata = write_amounts(runner, image, place_amounts(source, grid, DenseLayer, bool(wanted)), folder / path)
            if wanted:
                entry["predictions"][key.name] = {"path": path, "probability": wanted, "nodata": nodata} | offset
                entry.setdefault("grid", f"predictions.{key.name}")
            else:
                entry["sonar"] = {"path": path, "nodata": nodata} | offset
        elif key == ZONES:
            names = image.zone_names
            coding = narrowest(list(names), legend=names) if names else _coding(campaign, key, source)
            write_labels(runner, image, key, coding, folder / path)
            entry["zones"] = {"path": path} | ({"classes": dict(names)} if names else {}) | offset
        elif key.role is not Role.MODEL and (image.gives_points(key.name) or (key.name in shared and not only)):
            if grid.extent[:2] != (0, 0) and not has_offset and (grid.georef is None or source.crs == PIXELS):
                raise InputError(
                    f"{source.name}: its pixel positions would shift, as the grid was extended. Name a `grid`."
                )
            entry["experts"][key.name] = full_paths(spec.experts[key.name], campaign.places)
        else:
            write_labels(runner, image, key, _coding(campaign, key, source), folder / path)
            _enter(entry, key, {"path": path} | offset, spec.present_experts)
    if shared:
        # The models' maps cover only part of the grid, so it is chosen as it was before.
        entry["grid"] = full_paths(spec.grid or campaign.grid, campaign.places)
    return entry


def _enter(entry: dict[str, Any], key: LayerKey, layer: dict[str, Any], experts: dict[str, Any]) -> None:
    short = layer if len(layer) > 1 else layer["path"]
    if key.role is Role.MODEL:
        entry["predictions"][key.name] = short
        entry.setdefault("grid", f"predictions.{key.name}")
    elif key.role is Role.EXPERT:
        grade = experts[key.name].default_grade
        entry["experts"][key.name] = layer | ({"default_grade": grade} if grade else {})
        if experts[key.name].explains_blanks:
            # The background is written out, so what is still blank is unknown.
            entry["experts"][key.name]["background"] = None
        entry.setdefault("grid", f"experts.{key.name}")
    else:
        entry["experts"][key.name][key.role.value] = short


def _coding(campaign: Campaign, key: LayerKey, source: Source) -> Coding:
    if key.role in (Role.GRADES, Role.BOUNDARY_GRADES):
        return Coding(np.dtype(np.uint8), 0, legend=dict(enumerate(campaign.grades, 1)))
    if campaign.classes is not None and key.role not in (*LINKS, Role.ZONES):
        return class_coding(campaign)
    if isinstance(source, VectorSource):
        return narrowest(source.palette[1:].tolist())
    tiles = rasters_of(source)
    dtype = np.result_type(*{tile.raster.dtype for tile in tiles}).newbyteorder("=")
    legends = [tile.legend for tile in tiles if isinstance(tile.legend, OpenLegend)]
    if dtype.kind in "iu" and legends and all(legend.nodata == legends[0].nodata for legend in legends):
        for value in legends[0].storable_nodata(dtype).tolist():
            return Coding(dtype, value)
    # Any value of its own type may be a class, so nodata needs a wider one.
    wider = np.dtype(f"i{8 if dtype.kind == 'f' else min(2 * dtype.itemsize, 8)}")
    return Coding(wider, int(np.iinfo(wider).min))
