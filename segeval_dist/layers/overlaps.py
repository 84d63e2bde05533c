"""Layers that miss each other: nearly always a wrong file, CRS or offset, and never a result worth giving."""

from collections.abc import Iterator, Mapping

from segeval_dist.blocks.block import SONAR, ZONES, LayerKey, Role
from segeval_dist.errors import InputError
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.sources import Source, rasters_of
from segeval_dist.window import Window


def refuse_apart(layers: Mapping[LayerKey, Layer], sources: Mapping[LayerKey, Source], grid: Grid) -> None:
    for key, other in _apart(layers, sources, grid):
        raise InputError(
            f"{layers[key].name}: it does not overlap {other}. Check that both are of the same place, and the `crs`, "
            "the order of x and y, or the `offset` of each."
        )


def refuse_unknown_row_order(sources: Mapping[LayerKey, Source]) -> None:
    """A picture shows north at the top. But a bare array may have been saved in the order of a NetCDF file's rows."""
    rasters = [source for layer in sources.values() for source in rasters_of(layer)]
    turned = next((source for source in rasters if source.raster.is_turned and source.georef), None)
    for source in rasters if turned else ():
        if turned and source.georef is None and not source.raster.is_picture and source.shape == turned.shape:
            raise InputError(
                f"{source.name}: it has no coordinates, and {turned.name} stores its rows from south to north, so it "
                "could lie either way up. If its rows are in that same order, give that NetCDF layer `crs: pixels`. "
                "Else save it as a picture, or with coordinates."
            )


def _apart(
    layers: Mapping[LayerKey, Layer], sources: Mapping[LayerKey, Source], grid: Grid
) -> Iterator[tuple[LayerKey, str]]:
    """Each model must meet an expert and each expert a model. Two experts may label different places."""
    whole, base = Window.of(grid.extent.shape), Window.of(grid.base).within(grid.extent)
    filled = [key for key, layer in layers.items() if layer.facts().get("features") != 0]
    models = [key for key in filled if key.role is Role.MODEL]
    experts = {key: grid.footprint(sources[key]).within(grid.extent) for key in filled if key.role is Role.EXPERT}
    yield from ((key, grid.source) for key in experts if not layers[key].reaches(whole))
    yield from ((key, grid.source) for key in filled if key == ZONES and not layers[key].reaches(whole))
    if SONAR in layers:
        sonar = grid.footprint(sources[SONAR]).within(grid.extent).overlap(whole)
        yield from ((key, layers[SONAR].name) for key in models if not layers[key].reaches(sonar))
    if grid.georef is None:
        # Offsets are the user's own word, so it is enough that they put each layer on the base.
        yield from ((key, grid.source) for key in models if not layers[key].reaches(whole))
        experts = {key: window for key, window in experts.items() if not window.overlap(base).area}
    meets = {(model, key) for model in models for key in experts if layers[model].reaches(experts[key].overlap(whole))}
    if grid.georef is not None:
        yield from ((model, layers[key].name) for model in models for key in experts if model not in dict(meets))
    met = {key for _, key in meets}
    yield from ((key, layers[model].name) for key in experts for model in models if key not in met)
    for key, window in experts.items():
        grades = LayerKey(Role.GRADES, key.name)
        if grades in filled and not layers[grades].reaches(window):
            yield grades, layers[key].name
