"""A campaign's layers, or a single file, as Zarr on the grid."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.campaign import Campaign, LayerSpec
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError, RunError
from segeval_dist.layers.formats import Opener
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.opening import SONAR, open_sources, place_image
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.layers.sources import PIXELS, RasterSource, Source
from segeval_dist.layers.stores import store_at
from segeval_dist.prepare.contents import contents_of
from segeval_dist.prepare.writing import campaign_text
from segeval_dist.prepare.zarr_writer import Coding, write_labels, write_sonar
from segeval_dist.result.files import check_writable
from segeval_dist.values import parse_colour


def convert_campaign(campaign: Campaign, images: Sequence[str], only: Sequence[str], out: Path, runner: Runner) -> None:
    """Without `only`, also write a campaign that scores the new layers as this one scores the old."""
    opener = Opener(campaign.folder)
    with _drafted(out) as folder:
        folder.mkdir()
        entries = {name: _convert_image(campaign, name, opener, only, folder, runner) for name in images}
        if not any(folder.iterdir()):
            raise InputError(
                f"{campaign.source}: no labelled image has a map called {' or '.join(only) or 'anything'}."
            )
        if not only:
            settings = {key: getattr(campaign, key) for key in Campaign.model_fields if key not in ("grid", "images")}
            (folder / "campaign.yaml").write_text(campaign_text(settings | {"images": entries}), encoding="utf-8")


def convert_file(
    layer: dict[str, Any], like: str | None, grid: dict[str, Any] | None, out: Path, runner: Runner
) -> Coding:
    """Numbers keep their values. Text and colours are numbered from 1."""
    opener, classes = Opener(Path.cwd()), None
    image = {
        "predictions": {"none": None},
        "experts": {"layer": layer},
        "sonar": like,
        "grid": "sonar" if like else grid,
    }
    spec = Campaign(images={"image": image}).images["image"].present_experts["layer"]
    contents = contents_of(opener.open(spec, "the layer"), spec, runner, only_named=True)
    if contents.named:
        classes = dict(enumerate(contents.named, 1))
        image["experts"] = {"layer": layer | {"classes": {name: name for name in contents.named}}}
    campaign = Campaign(classes=classes, images={"image": image})
    sources, key = open_sources(campaign, "image", opener), LayerKey(Role.EXPERT, "layer")
    placed, _ = place_image(campaign, "image", sources)
    if placed.gives_points("layer"):
        raise InputError(f"{spec.path}: points stay points, as two in one pixel both count. Use the file as it is.")
    coding = _coding(campaign, key, sources[key])
    with _drafted(out) as path:
        write_labels(runner, placed, key, coding, path)
    return coding


@contextmanager
def _drafted(out: Path) -> Iterator[Path]:
    """A half-written Zarr would read as partly unlabelled, so it gets its name only once it is whole."""
    check_writable(out.parent)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists. Remove it, or choose another --out.")
    out = out.absolute()
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(out)
    except OSError as error:
        raise RunError(f"{out} could not be written ({error.strerror}).") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _convert_image(
    campaign: Campaign, name: str, opener: Opener, only: Sequence[str], folder: Path, runner: Runner
) -> dict[str, Any]:
    """Return the image's entry in the new campaign."""
    spec = campaign.images[name]
    if not spec.present_experts:
        return dict(_with_full_paths(spec, campaign.folder))
    sources = open_sources(campaign, name, opener)
    image, grid = place_image(campaign, name, sources)
    entry: dict[str, Any] = {"predictions": dict.fromkeys(campaign.models), "experts": {}}
    for key, source in sources.items():
        path = f"{_file_name(name)}/{'sonar' if key == SONAR else f'{key.role}-{_file_name(key.name)}'}.zarr"
        if only and key.name not in only:
            continue
        if isinstance(source, RasterSource) and key == SONAR:
            if source.raster.bands is None:
                write_sonar(runner, image, _sonar_on_grid(source, grid), folder / path)
                entry["sonar"] = path
        elif key.role is not Role.MODEL and image.gives_points(key.name):
            if grid.extent[:2] != (0, 0) and (grid.georef is None or source.crs == PIXELS):
                raise InputError(
                    f"{source.name}: its pixel positions would shift, as the grid was extended. Name a `grid`."
                )
            entry["experts"][key.name] = _with_full_paths(spec.experts[key.name], campaign.folder)
        else:
            write_labels(runner, image, key, _coding(campaign, key, source), folder / path)
            _enter(entry, key, path, spec.present_experts)
    return entry


def _enter(entry: dict[str, Any], key: LayerKey, path: str, experts: dict[str, Any]) -> None:
    if key.role is Role.MODEL:
        entry["predictions"][key.name] = path
        entry.setdefault("grid", f"predictions.{key.name}")
    elif key.role is Role.EXPERT:
        grade = experts[key.name].default_grade
        entry["experts"][key.name] = {"path": path} | ({"default_grade": grade} if grade else {})
        entry.setdefault("grid", f"experts.{key.name}")
    else:
        entry["experts"][key.name][key.role.value] = path


def _with_full_paths(spec: Any, folder: Path) -> Any:
    """A section of the campaign as plain data, valid from any folder."""
    if isinstance(spec, dict):
        return {name: _with_full_paths(part, folder) for name, part in spec.items()}
    if not hasattr(spec, "model_fields_set"):
        return spec
    keys = {
        key: _with_full_paths(getattr(spec, key), folder)
        for key in type(spec).model_fields
        if key in spec.model_fields_set
    }
    return keys | ({"path": store_at(spec.path, folder).root} if isinstance(spec, LayerSpec) and spec.path else {})


def _file_name(name: str) -> str:
    """Distinct names stay distinct, and none can leave the folder."""
    return quote(name, safe=" ").replace(".", "%2E")


def _coding(campaign: Campaign, key: LayerKey, source: Source) -> Coding:
    if key.role in (Role.GRADES, Role.BOUNDARY_GRADES):
        return Coding(np.dtype(np.uint8), 0, legend=dict(enumerate(campaign.grades, 1)))
    if campaign.classes is not None:
        values = tuple(
            int(parse_colour(code) or 0) if isinstance(code, str) else int(code) for code in campaign.classes
        )
        return _narrowest(values, values=values, legend=dict(zip(values, campaign.classes.values(), strict=True)))
    if not isinstance(source, RasterSource):
        return _narrowest(source.palette[1:].tolist())
    dtype = source.raster.dtype.newbyteorder("=")
    if dtype.kind in "iu" and isinstance(source.legend, OpenLegend):
        for value in source.legend.nodata:
            if isinstance(value, int) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                return Coding(dtype, value)
    # Any value of its own type may be a class, so nodata needs a wider one.
    wider = np.dtype(f"i{8 if dtype.kind == 'f' else min(2 * dtype.itemsize, 8)}")
    return Coding(wider, int(np.iinfo(wider).min))


def _narrowest(codes: Sequence[int], **fields: Any) -> Coding:
    taken = set(codes)
    nodata = next(value for value in chain((0, 255), count()) if value not in taken)
    dtype = np.result_type(*(np.min_scalar_type(end([nodata, *codes])) for end in (min, max)))
    return Coding(np.dtype(np.int64) if dtype.kind == "f" else dtype, nodata, **fields)


def _sonar_on_grid(source: RasterSource, grid: Grid) -> WarpedRaster:
    own, georef = source.georef, grid.georef
    if spot := grid.locate(source):
        own = Georef((spot.scale, 0, spot.corner[1], 0, spot.scale, spot.corner[0]), None)
        georef = Georef((1, 0, 0, 0, 1, 0), None)
    assert own and georef
    return WarpedRaster.onto(source.raster, own, georef.shifted(*grid.extent[:2]), grid.extent.shape)
