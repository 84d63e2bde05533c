"""Whether a folder of maps is the tiles of one map, or a map for each survey line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from segeval_dist.blocks.block import Role
from segeval_dist.blocks.labels import numbered
from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.dense_layer import ProbabilityLayer
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legends import Meanings
from segeval_dist.layers.opener import Opener, Tiles
from segeval_dist.layers.patterns import SLOT
from segeval_dist.layers.placing import place, place_amounts
from segeval_dist.layers.tiled_layer import PlacedTiles
from segeval_dist.layers.tiling import tiled_source
from segeval_dist.prepare.contents import in_order
from segeval_dist.prepare.entries import Entry
from segeval_dist.prepare.finding import name_in_pattern
from segeval_dist.window import Window

_PART = (2048, 2048)
_EACH_VALUE_A_CLASS = Meanings(None, {}, numbered(0, 0), "class", 0)


def join_tiles(entries: list[Entry], opener: Opener, comments: list[str]) -> None:
    """Turn the patterns of tiles into globs, unless their files pair by name with files that are not tiles."""
    folders = [entry for entry in entries if SLOT in entry.keys["path"]]
    tiled = [entry for entry in folders if _are_tiles(entry, opener)]
    of_images = {name for entry in folders if entry not in tiled for name in _image_names(entry)}
    for entry in tiled:
        if not of_images & _image_names(entry):
            pattern, entry.keys["path"] = entry.keys["path"], _glob(entry)
            comments.append(
                f"The files of '{entry.name}' are taken to be tiles of one map. If each is an image of its own, write "
                f"'{pattern}'."
            )


def gather_loose_tiles(entries: list[Entry], opener: Opener) -> list[Entry]:
    """Files that were found one by one become a pattern, if they are named alike but for numbers and are tiles."""
    groups: dict[tuple[Role, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        folder, slash, name = entry.keys["path"].rpartition("/")
        is_loose = len(entry.files) == 1 and not entry.is_vector and SLOT not in name
        pattern = re.sub(r"\d(.*\d)?", SLOT, name) if is_loose else name
        groups[entry.role, folder + slash + pattern].append(entry)
    gathered = []
    for (_, pattern), group in groups.items():
        if len(group) > 1 and SLOT in pattern and _are_tiles(joined := _joined(pattern, group), opener):
            gathered.append(joined)
        else:
            gathered += group
    return gathered


def _joined(pattern: str, entries: list[Entry]) -> Entry:
    return replace(
        entries[0],
        name=name_in_pattern(pattern) or "tiles",
        keys=entries[0].keys | {"path": pattern},
        files=tuple(file for entry in entries for file in entry.files),
        values=in_order(list({value for entry in entries for value in entry.values})),
        names={value: name for entry in entries for value, name in entry.names.items()},
    )


def _glob(entry: Entry) -> str:
    return str(entry.keys["path"]).replace(SLOT, "*")


def _image_names(entry: Entry) -> set[str]:
    before, _, after = PurePosixPath(entry.keys["path"]).name.partition(SLOT)
    return {PurePosixPath(file).name[len(before) : -len(after) or None] for file in entry.files}


def _are_tiles(entry: Entry, opener: Opener) -> bool:
    """Tiles share one lattice of pixels, and agree where they meet. The sonar's need not agree."""
    if entry.is_vector or len(entry.files) < 2:
        return False
    is_probability = "probability" in entry.keys
    holds_classes = entry.role is not Role.SONAR and not is_probability
    spec = LayerSpec(path=entry.files[0], scores="scores" in entry.keys, layer=entry.keys.get("layer"))
    try:
        # Most folders without coordinates are told by their first file.
        if getattr(opener.open(spec, f"'{entry.name}'", entry.role is not Role.SONAR), "georef", None) is None:
            return False
        spec = spec.model_copy(update={"path": _glob(entry)})
        opened = opener.open(spec, f"'{entry.name}'", entry.role is not Role.SONAR)
        if not isinstance(opened, Tiles) or len(opened.rasters) != len(entry.files):
            return False
        source = tiled_source(opened, spec, _EACH_VALUE_A_CLASS if holds_classes else None)
        grid = Grid.like(source, source.georef, tile=1)
        spots = [grid.locate(tile) for tile in source.tiles]
        if not all(spot and spot.scale == 1 for spot in spots):
            return False
        bounds = [grid.footprint(tile) for tile in source.tiles]
        if len(set(bounds)) == 1 or entry.role is Role.SONAR:
            return len(set(bounds)) > 1
        make = partial(ProbabilityLayer, wanted=0, classes=2)
        layer = place(source, grid) if holds_classes else place_amounts(source, grid, make, is_probability=True)
        return not any(_disagree(layer, window) for window in _overlaps(bounds))
    except InputError:
        return False


def _overlaps(bounds: list[Window]) -> Iterator[Window]:
    index = PlacedTiles.of([], bounds)
    for at, window in enumerate(bounds):
        for other in index.near(window):
            if other > at:
                yield from window.overlap(bounds[other]).parts(_PART)


def _disagree(layer: Layer, window: Window) -> bool:
    with ExitStack() as stack:
        return layer.labels(layer.reader(window, stack)(window)).disputed is not None
