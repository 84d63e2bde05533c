"""Layers that each make sense alone, but whose codes cannot mean the same."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.campaign import Campaign, LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.declared_names import Namer, bare_band_name
from segeval_dist.layers.legend import Number, OpenLegend
from segeval_dist.layers.rasters.bands import ScoresRaster
from segeval_dist.layers.rasters.census import take_census
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.sources import RasterSource, Source, TiledSource, VectorSource, rasters_of
from segeval_dist.layers.spelling import are_different_codes
from segeval_dist.values import Value, folded, some
from segeval_dist.window import Window

# Under these families a value is a class, and not merely the id of a region.
_BY_CLASS = {"confusion", "emeasure", "experts", "all"}

Sources = Mapping[LayerKey, Source]


def checked_together(campaign: Campaign, specs: Mapping[LayerKey, LayerSpec], sources: Sources) -> Sources:
    """An image's sources, with legends that also refuse what only the other layers make doubtful."""
    compared = {key: source for key, source in sources.items() if key.role in (Role.MODEL, Role.EXPERT)}
    _refuse_tiles_of_others(compared)
    by_code = [key for key in compared if specs[key].classes is None and not specs[key].probability]
    by_code = [key for key in by_code if not specs[key].is_by_class]
    rasters = [raster for key in by_code for raster in rasters_of(compared[key])]
    if not _BY_CLASS & set(campaign.measures):
        return sources
    namer = Namer.of(campaign)
    by_index = [source.raster for source in rasters if not _names_a_class(source.raster, namer)]
    _refuse_shuffled_palettes(by_index, campaign.classes or ())
    _refuse_shuffled_names(rasters)
    if campaign.classes is not None:
        return sources
    declared = {
        value: source.name
        for key in compared
        for source in rasters_of(compared[key])
        for value in source.raster.nodata
        if specs[key].nodata is None
    }
    if not declared:
        return sources
    return {**sources, **{key: _doubting(source, declared) for key, source in compared.items()}}


def _refuse_tiles_of_others(sources: Sources) -> None:
    """A folder, a glob or a VRT may take in the other side's file, which would then be compared with itself."""
    for (key, source), (other_key, other) in permutations(sources.items(), 2):
        if key.role is not other_key.role and source.name != other.name and (tiles := _tiles_of(source)):
            theirs = {posixpath.normpath(raster.name) for raster in rasters_of(other)}
            for tile in tiles:
                if posixpath.normpath(tile) in theirs:
                    raise InputError(
                        f"{source.name}: its tiles include {tile}, which is the {other_key}. Move that file, or "
                        "choose the tiles with a narrower glob."
                    )


def _tiles_of(source: Source) -> Sequence[str]:
    if isinstance(source, TiledSource):
        return () if source.is_by_class else [tile.name for tile in source.tiles]
    files = source.raster.mosaic_of if isinstance(source, RasterSource) else ()
    return files if len(files) > 1 else ()


def _names_a_class(raster: Raster, namer: Namer) -> bool:
    return any(namer.code_of(name) for names in raster.value_names for name in names.values())


def _refuse_shuffled_palettes(rasters: Iterable[Raster], codes: Iterable[Value]) -> None:
    """For palette files that are read by index with one legend: editors renumber palettes as they please."""
    by_palette = {raster.colours: raster for raster in rasters if raster.colours}
    for first, second in permutations(by_palette.values(), 2):
        moved = {
            index: second.colours.index(rgb)
            for index, rgb in enumerate(first.colours)
            if rgb in second.colours and second.colours[index : index + 1] != (rgb,)
        }
        if not moved:
            continue
        # Most of a palette is padding, so only entries in use count.
        used, used_too = (set(take_census(raster, Window.of(raster.shape))) for raster in (first, second))
        for index, other in moved.items():
            if index in used and other in {*used, *used_too, *codes}:
                raise InputError(
                    f"{first.name} has the colour '#{first.colours[index]:06x}' at index {index} of its palette, but "
                    f"{second.name} has it at {other}. Write the legend by colour, as in "
                    f"`classes: {{'#{first.colours[index]:06x}': rock}}`, or give each layer its own."
                )


def _refuse_shuffled_names(sources: Iterable[RasterSource]) -> None:
    """Where the campaign's classes do not have the files' names, codes decide, so the files must agree on them."""
    first_seen: dict[Value, tuple[RasterSource, str, int]] = {}
    for source in sources:
        for name, label in _named_labels(source):
            earlier, spelling, earlier_label = first_seen.setdefault(folded(name), (source, name, label))
            if earlier is not source and earlier_label != label and not are_different_codes(name, spelling):
                classes = ", ".join(f"{at}: {name}" for at, name in enumerate(dict(_named_labels(earlier)), 1))
                raise InputError(
                    f"{earlier.name} names its values {_names_text(earlier)}, but {source.name} names them "
                    f"{_names_text(source)}. To pair them by name, give the campaign these names, as in "
                    f"`classes: {{{classes}}}`. Else give each layer its own `classes`."
                )


def _names(source: RasterSource) -> Mapping[Number, str]:
    raster = source.raster
    if isinstance(raster, ScoresRaster):
        return {band: bare_band_name(name) for band, name in enumerate(raster.band_names, 1) if name}
    return raster.value_names[0] if raster.value_names else {}


def _named_labels(source: RasterSource) -> Iterator[tuple[str, int]]:
    """Each name that a file gives to just one value, with what that value is scored as."""
    names = _names(source)
    once = {name: value for value, name in names.items()}
    for value, name in names.items():
        if once.get(name) != value:
            once.pop(name, None)
    for name, value in once.items():
        if (label := source.legend.label_of(value, source.raster.dtype)) is not None:
            yield name, label


def _names_text(source: RasterSource) -> str:
    return some([f"{value} = {name}" for value, name in _names(source).items()])


def _doubting(source: Source, declared: Mapping[Number, str]) -> Source:
    """Without classes, a value that one file declares as nodata may be a class wherever another file holds it."""
    if isinstance(source, VectorSource):
        for value in set(declared) & set(source.palette[1:].tolist()):
            raise InputError(f"{source.name}: the value {value} {OpenLegend.contested_text(value, declared[value])}.")
        return source
    if isinstance(source, TiledSource):
        return replace(source, tiles=tuple(_doubting_raster(tile, declared) for tile in source.tiles))
    return _doubting_raster(source, declared)


def _doubting_raster(source: RasterSource, declared: Mapping[Number, str]) -> RasterSource:
    if not isinstance(source.legend, OpenLegend):
        return source
    contested = {value: name for value, name in declared.items() if value not in source.legend.nodata}
    return replace(source, legend=replace(source.legend, contested=contested))
