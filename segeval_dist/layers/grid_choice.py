"""Which grid an image is scored on."""

from collections.abc import Mapping, Set
from dataclasses import replace
from functools import reduce

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.campaign import GridSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.geo import PIXELS, Georef, coincide, convert, is_in_degrees, stated_crs
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.sources import Gridded, Source, VectorSource
from segeval_dist.window import Window


def choose_grid(
    image: str,
    spec: GridSpec | None,
    sources: Mapping[LayerKey, Source],
    shared: Set[LayerKey],
    kept_whole: Set[LayerKey],
    has_background: bool,
    tile: int,
) -> Grid:
    """`image` is what messages call it.

    Experts that are `shared` with other images do not extend the grid. Where one sets it, the grid is cut to the
    image's own ground. Only the first image to use such a layer has it `kept_whole`, so that no label is dropped.
    An expert who `has_background` has labelled all that the sonar covers, or else the models.
    """
    experts = {key: source for key, source in sources.items() if key.role is Role.EXPERT}
    of_models = [source for key, source in sources.items() if key.role is Role.MODEL]
    filled = ([sources[SONAR]] if SONAR in sources else of_models) if has_background else []
    if spec is not None and spec.resolution is None:
        source = _named(image, spec.like or "", sources)
        return Grid.like(source, source.georef or _borrowed_georef(source, sources), tile)
    if spec is not None and spec.resolution is not None:
        covered = [source for key, source in experts.items() if key not in shared or key in kept_whole]
        if len(covered) < len(experts) or not experts:
            covered += [source for key, source in sources.items() if key.role in (Role.MODEL, Role.SONAR)]
        covered += filled
        first = next(iter((experts or sources).values()))
        return _grid_by_resolution(image, spec.crs, spec.resolution, first, covered or list(experts.values()), tile)
    grid = _default_grid(image, sources, tile)
    if any(source.name == grid.source for key, source in experts.items() if key in shared and key not in kept_whole):
        grid = grid.cut_to(grid.own_ground(sources))
    drawn = [source for key, source in experts.items() if key not in shared]
    return grid.covering([grid.footprint(source) for source in (*drawn, *filled)])


def _default_grid(image: str, sources: Mapping[LayerKey, Source], tile: int) -> Grid:
    experts, sonar, models = (
        [source for key, source in sources.items() if key.role is role and isinstance(source, Gridded)]
        for role in (Role.EXPERT, Role.SONAR, Role.MODEL)
    )
    whole = [source for source in (*experts, *sonar) if source.offset is None]
    if not whole:
        # A prediction without coordinates that is smaller than the labels or another one has a value per tile.
        placed = [Window.of(expert.shape).shifted(*expert.offset) for expert in experts if expert.offset]
        needed = reduce(Window.hull, placed, Window(0, 0, 0, 0))[2:]
        whole = [model for model in models if model.offset is None]
        if whole and not whole[0].georef:
            whole = [max(whole, key=lambda model: model.shape)]
        if placed and not (whole and whole[0].shape[0] >= needed[0] and whole[0].shape[1] >= needed[1]):
            return Grid.of(experts[0].name, (needed[0], needed[1]), None, tile)
    if not whole:
        raise InputError(
            f"{image}: no raster sets its grid. Give one, as in `grid: {{crs: EPSG:32630, resolution: 0.5}}`."
        )
    first = whole[0]
    return Grid.like(first, first.georef or _borrowed_georef(first, sources), tile)


def _borrowed_georef(first: Gridded, sources: Mapping[LayerKey, Source]) -> Georef | None:
    """A mask without coordinates lies where the layers of its shape do, the sonar above all."""
    shape = first.shape
    for roles in ((Role.SONAR,), (Role.EXPERT, Role.MODEL)):
        candidates = [source for key, source in sources.items() if key.role in roles and isinstance(source, Gridded)]
        placed = [(s.name, s.georef) for s in candidates if s.georef and s.offset is None and s.shape == shape]
        for name, georef in placed[1:]:
            if not coincide(shape, georef, placed[0][1]):
                raise InputError(
                    f"{first.name}: it has no coordinates, and could lie on {placed[0][0]} or on {name}, which differ. "
                    "Name the one that it was drawn on as `grid`."
                )
        if placed:
            return placed[0][1]
    return None


def _named(image: str, name: str, sources: Mapping[LayerKey, Source]) -> Gridded:
    prefixes = {Role.EXPERT: "experts.", Role.MODEL: "predictions.", Role.SONAR: ""}
    layers = {key: source for key, source in sources.items() if key.role in prefixes}
    found = [source for key, source in layers.items() if name in (key.name, prefixes[key.role] + key.name)]
    if not found:
        raise InputError(f"{image}: `grid` names no layer of it. {suggest(name, [key.name for key in layers])}")
    if len(found) > 1:
        raise InputError(
            f"{image}: several layers are called '{name}'. Write `grid: experts.{name}` or `predictions.{name}`."
        )
    if not isinstance(found[0], Gridded):
        raise InputError(
            f"{image}: `grid` names {found[0].name}, which has no cells. Name a raster, or give a `resolution`."
        )
    return found[0]


def _grid_by_resolution(
    image: str, crs: str | None, size: float, first: Source, experts: list[Source], tile: int
) -> Grid:
    """North up, with its cell edges at multiples of the size, and just covering the `experts`.

    The `first` layer gives the CRS, if the user does not.
    """
    for expert in (first, *experts):
        if isinstance(expert, Gridded) and not expert.georef:
            raise InputError(
                f"{expert.name}: it has no coordinates, which a `grid` with a resolution needs. Name a layer instead."
            )
    own = first.crs
    if crs is None and is_in_degrees(own):
        raise InputError(f"{image}: {first.name} is in degrees. Give `grid` a `crs`, in whose units `resolution` is.")
    crs = stated_crs(image, crs) or own
    if crs == PIXELS:
        raise InputError(f"{image}: a `grid` with a resolution needs a real `crs`. Name a raster as `grid` instead.")
    georef = Georef((size, 0.0, 0.0, 0.0, -size, 0.0), crs)
    georef = replace(georef, middle=_some_x(first, crs))
    plane = Grid.of("`grid`", (1, 1), georef, tile)
    footprints = [window for window in map(plane.footprint, experts) if window.area] or [Window.of((1, 1))]
    extent = reduce(Window.hull, footprints)
    grid = Grid.of("`grid`", extent.shape, georef.shifted(extent.top, extent.left), tile)
    return replace(grid, accepts_any_datum=first.accepts_any_datum and crs == own)


def _some_x(source: Source, crs: str | None) -> float | None:
    """Of a place in the layer, so that a grid in degrees takes the short way across 180°."""
    if isinstance(source, VectorSource):
        corners = source.features.coordinates
        x, y = corners[len(corners) // 2 :][:1, :2].T
    else:
        assert source.georef is not None
        x, y = source.georef.to_world(np.array([source.shape[0] / 2]), np.array([source.shape[1] / 2]))
    x, _ = convert(x, y, None if source.crs == PIXELS else source.crs, crs)
    return float(x[0]) if x.size and np.isfinite(x[0]) else None
