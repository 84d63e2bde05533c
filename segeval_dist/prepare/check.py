"""What a campaign's layers hold and where they lie, found without scoring."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segeval_dist.blocks.block import LINKS, LayerKey, Role
from segeval_dist.campaign import Campaign
from segeval_dist.engine.runners import Runner
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.engine.support import images_to_score, reads_sonar
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.geo import Georef, crs_name, lattice
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.image import Image
from segeval_dist.layers.legend import UNKNOWN
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import PlacedImage, open_sources, place_image, zone_names
from segeval_dist.layers.probability_scale import refuse_unscaled
from segeval_dist.layers.rasters.census import OTHERS
from segeval_dist.layers.rasters.pictures import BLENDED, looks_blended
from segeval_dist.layers.sharing import share_labels
from segeval_dist.layers.sources import Gridded, RasterSource, Source, TiledSource, VectorSource, rasters_of
from segeval_dist.prepare.patches import census_of
from segeval_dist.values import counted, counts_text, value_text
from segeval_dist.window import Window


@dataclass
class Check:
    """Yields its report line by line, and gathers every problem instead of stopping at the first."""

    campaign: Campaign  # with its patterns expanded
    runner: Runner
    problems: list[str] = field(default_factory=list)
    size: Counter[str] = field(default_factory=Counter)
    placed: list[PlacedImage] = field(default_factory=list)

    def lines(self, names: list[str]) -> Iterator[str]:
        scored = images_to_score(self.campaign)
        opener = Opener(self.campaign.places)
        for name in names:
            if name not in scored:
                yield f"{name}: no expert has labelled it, so it is left out.\n"
                continue
            try:
                yield from self._image(name, open_sources(self.campaign, name, opener))
            except InputError as error:
                self.problems.append(str(error))
                yield f"{name}: it cannot be opened; see below."
            yield ""
        try:
            refuse_unscaled(self.campaign, self.campaign.models)
            if len(self.placed) == len(scored):
                share_labels(self.campaign, self.placed)
        except InputError as error:
            self.problems.append(str(error))
        size = self.size
        yield (
            f"The job: {counted(size['images'], 'image')} of {size['pixels'] / 1e6:,.1f} Mpx in all, of which at most "
            f"{size['read'] / 1e6:,.1f} Mpx are read, in {counted(size['blocks'], 'block')}."
        )

    def _image(self, name: str, sources: Mapping[LayerKey, Source]) -> Iterator[str]:
        overlaps = {}
        try:
            placed = place_image(self.campaign, name, sources, reads_sonar(self.campaign))
        except InputError as error:
            self.problems.append(str(error))
            yield f"{name}: its layers do not fit one grid; see below."
        else:
            image, grid, _ = placed
            self.placed.append(placed)
            self._measure(image)
            overlaps = {key: _overlap(sources[key], grid, layer.facts()) for key, layer in image.layers.items()}
            yield f"{name}: a grid of {_grid_text(image.shape, image.georef)}, from {grid.source}"
        for key, source in sources.items():
            yield f"  {key}: {source.name}"
            facts = {"grid": _own_grid(source)} | ({"overlap": overlaps[key]} if key in overlaps else {})
            model = self.campaign.images[name].predictions.get(key.name) if key.role is Role.MODEL else None
            if key.role is not Role.SONAR and not (model and model.probability):
                names = self._names(name, key, source)
                facts |= _features(source, names) if isinstance(source, VectorSource) else self._values(source, names)
            yield from (f"    {label + ':':9}{text}" for label, text in facts.items())

    def _names(self, image: str, key: LayerKey, source: Source) -> tuple[str, ...] | None:
        """What a layer's codes from 1 on stand for."""
        if key.role is Role.ZONES:
            return tuple((zone_names(self.campaign.images[image], {key: source}) or {}).values()) or None
        if key.role in (Role.EXPERT, Role.MODEL):
            return self.campaign.rules.classes
        return None if key.role in LINKS else tuple(self.campaign.grades)

    def _measure(self, image: Image) -> None:
        whole, sizes = Window.of(image.shape), choose_sizes(image, self.campaign.tile, None)
        patches = (patch for patch in whole.parts(sizes.patch) if image.may_be_scored(patch))
        blocks = [block for patch in patches for block in patch.parts(sizes.block) if image.may_be_scored(block)]
        self.size.update(images=1, pixels=whole.area, read=sum(block.area for block in blocks), blocks=len(blocks))

    def _values(self, source: Gridded, names: tuple[str, ...] | None) -> dict[str, str]:
        groups: dict[str, Counter[str]] = {"values": Counter(), "nodata": Counter(), "strays": Counter()}
        for tile in rasters_of(source):
            raster, legend = tile.raster, tile.legend
            census = census_of(raster, self.runner)
            numbers = [value for value in census if not isinstance(value, str)]
            for value, code in zip(numbers, legend.codes_of(numbers, raster.dtype), strict=True):
                if code == UNKNOWN and not groups["strays"]:
                    cause = f" {BLENDED}" if looks_blended(raster) else ""
                    text = value_text(value, raster.is_colour)
                    self.problems.append(f"{raster.name}: the value {text} {legend.complaint(value, raster)}.{cause}")
                label = f" = {names[code - 1]}" if names and code > 0 else ""
                group = "strays" if code == UNKNOWN else "values" if code else "nodata"
                groups[group][value_text(value, raster.is_colour) + label] += census[value]
            for kind in (value for value in census if isinstance(value, str)):
                groups["values" if kind == OTHERS else "nodata"][kind] += census[kind]
        return {label: counts_text(counts) or "none" for label, counts in groups.items() if counts or label != "strays"}


def _grid_text(shape: tuple[int, int], georef: Georef | None) -> str:
    if georef is None:
        return f"{shape_text(shape)} pixels without coordinates"
    crs = crs_name(georef.crs) if georef.crs else "no named CRS"
    return f"{shape_text(shape)} cells of {shape_text(f'{side:.6g}' for side in georef.cell)} in {crs}"


def _own_grid(source: Source) -> str:
    if isinstance(source, TiledSource):
        return f"{_grid_text(source.shape, source.georef)}, in {counted(len(source.tiles), 'file')}"
    if isinstance(source, RasterSource):
        return _grid_text(source.shape, source.georef)
    kind = "points" if source.features.is_points else "polygons"
    return f"{kind} in {crs_name(source.crs) if source.crs else 'no named CRS'}"


def _overlap(source: Source, grid: Grid, facts: dict[str, Any]) -> str:
    if facts["placement"] == "warped" and isinstance(source, RasterSource) and source.georef and grid.georef:
        rows, columns = grid.georef.onto(source.georef, *lattice(grid.extent, 200))
        height, width = source.raster.shape
        share = float(np.mean((rows >= 0) & (rows <= height) & (columns >= 0) & (columns <= width)))
    else:
        share = grid.footprint(source).overlap(grid.extent).area / grid.extent.area
    meanings = {
        "overlapping_pixels": "pixels where classes overlap",
        "outside_grid": "points outside the grid",
        "beyond_maps": "points beyond every model's map",
        "repaired": "repaired",
    }
    remarks = [f"{facts[key]:,} {meaning}" for key, meaning in meanings.items() if facts.get(key)]
    if facts.get("half_cell_shift"):
        remarks.append("it lies half a cell off the grid")
    remarks += [f"by {step['name']}" for step in facts.get("transformations", ()) if step["accuracy"] != 0]
    return "; ".join([f"its extent covers {share:.0%} of the grid ({facts['placement']})", *remarks])


def _features(source: VectorSource, names: tuple[str, ...] | None) -> dict[str, str]:
    counts = Counter(source.codes.tolist())
    empty = counts.pop(0, 0)
    named = {names[code - 1] if names else str(source.palette[code]): count for code, count in counts.items()}
    return {"values": counts_text(named) or "none", "nodata": counted(empty, "feature") if empty else "none"}
