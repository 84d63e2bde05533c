"""Which grid an image is scored on."""

from collections.abc import Mapping, Set
from functools import reduce

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.campaign import GridSpec
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.geo import Georef, parse_crs
from segeval_dist.layers.grid import Grid, aligned
from segeval_dist.layers.sources import PIXELS, RasterSource, Source, stated_crs
from segeval_dist.window import Window


def choose_grid(
    image: str, spec: GridSpec | None, sources: Mapping[LayerKey, Source], shared: Set[LayerKey], tile: int
) -> Grid:
    """`image` is what messages call it. Experts that are `shared` with other images do not extend it."""
    experts = [source for key, source in sources.items() if key.role is Role.EXPERT]
    if spec is None:
        grid = _default_grid(image, sources, tile)
        return grid.covering(
            [grid.footprint(sources[key]) for key in sources if key.role is Role.EXPERT and key not in shared]
        )
    if spec.resolution is not None:
        return _grid_by_resolution(image, spec.crs, spec.resolution, experts or list(sources.values()), tile)
    source = _named(image, spec.like or "", sources)
    return Grid.of(source.name, source.raster.shape, source.georef or _borrowed_georef(source, sources), tile)


def _default_grid(image: str, sources: Mapping[LayerKey, Source], tile: int) -> Grid:
    experts, sonar, models = (
        [source for key, source in sources.items() if key.role is role and isinstance(source, RasterSource)]
        for role in (Role.EXPERT, Role.SONAR, Role.MODEL)
    )
    whole = [source for source in (*experts, *sonar) if source.offset is None]
    if not whole:
        # A prediction without coordinates that is smaller than the labels or another one has a value per tile.
        placed = [Window.of(expert.raster.shape).shifted(*expert.offset) for expert in experts if expert.offset]
        needed = reduce(Window.hull, placed, Window(0, 0, 0, 0))[2:]
        whole = [model for model in models if model.offset is None]
        if whole and not whole[0].georef:
            whole = [max(whole, key=lambda model: model.raster.shape)]
        if placed and not (whole and whole[0].raster.shape[0] >= needed[0] and whole[0].raster.shape[1] >= needed[1]):
            return Grid.of(experts[0].name, (needed[0], needed[1]), None, tile)
    if not whole:
        raise InputError(
            f"{image}: no raster sets its grid. Give one, as in `grid: {{crs: EPSG:32630, resolution: 0.5}}`."
        )
    first = whole[0]
    georef = first.georef or _borrowed_georef(first, sources)
    return Grid.of(first.name, first.raster.shape, georef, tile)


def _borrowed_georef(first: RasterSource, sources: Mapping[LayerKey, Source]) -> Georef | None:
    """A mask without coordinates lies where the layers of its shape do, the sonar above all."""
    shape = first.raster.shape
    for roles in ((Role.SONAR,), (Role.EXPERT, Role.MODEL)):
        candidates = [
            source for key, source in sources.items() if key.role in roles and isinstance(source, RasterSource)
        ]
        placed = [(s.name, s.georef) for s in candidates if s.georef and s.offset is None and s.raster.shape == shape]
        for name, georef in placed[1:]:
            spot = aligned(shape, georef, placed[0][1])
            if spot is None or spot[:2] != ((0, 0), 1):
                raise InputError(
                    f"{first.name}: it has no coordinates, and could lie on {placed[0][0]} or on {name}, which differ. "
                    "Name the one that it was drawn on as `grid`."
                )
        if placed:
            return placed[0][1]
    return None


def _named(image: str, name: str, sources: Mapping[LayerKey, Source]) -> RasterSource:
    prefixes = {Role.EXPERT: "experts.", Role.MODEL: "predictions.", Role.SONAR: ""}
    layers = {key: source for key, source in sources.items() if key.role in prefixes}
    found = [source for key, source in layers.items() if name in (key.name, prefixes[key.role] + key.name)]
    if not found:
        raise InputError(f"{image}: `grid` names no layer of it. {suggest(name, [key.name for key in layers])}")
    if len(found) > 1:
        raise InputError(
            f"{image}: several layers are called '{name}'. Write `grid: experts.{name}` or `predictions.{name}`."
        )
    if not isinstance(found[0], RasterSource):
        raise InputError(
            f"{image}: `grid` names {found[0].name}, which has no cells. Name a raster, or give a `resolution`."
        )
    return found[0]


def _grid_by_resolution(image: str, crs: str | None, size: float, experts: list[Source], tile: int) -> Grid:
    """North up, with its cell edges at multiples of the size, and just covering the experts."""
    for expert in experts:
        if isinstance(expert, RasterSource) and not expert.georef:
            raise InputError(
                f"{expert.name}: it has no coordinates, which a `grid` with a resolution needs. Name a layer instead."
            )
    first = experts[0]
    own = first.crs
    if crs is None and own and own != PIXELS and parse_crs(own).is_geographic:
        raise InputError(f"{image}: {first.name} is in degrees. Give `grid` a `crs`, in whose units `resolution` is.")
    crs = stated_crs(image, crs) or own
    if crs == PIXELS:
        raise InputError(f"{image}: a `grid` with a resolution needs a real `crs`. Name a raster as `grid` instead.")
    georef = Georef((size, 0.0, 0.0, 0.0, -size, 0.0), crs)
    plane = Grid.of("`grid`", (1, 1), georef, tile)
    footprints = [window for window in map(plane.footprint, experts) if window.area] or [Window.of((1, 1))]
    extent = reduce(Window.hull, footprints)
    return Grid.of("`grid`", extent.shape, georef.shifted(extent.top, extent.left), tile)
