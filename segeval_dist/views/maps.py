"""Maps for a GIS: agreement at full resolution, and error and conflict by tile."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segeval_dist import colours
from segeval_dist.blocks.block import SONAR, Block, Role
from segeval_dist.blocks.labels import NONE
from segeval_dist.engine.plan import Job
from segeval_dist.engine.runners import Runner, Start, run_each
from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, codes_at, decode
from segeval_dist.kernels.strata import combine
from segeval_dist.layers.geo import PICTURE
from segeval_dist.measures.experts import conflict_map
from segeval_dist.measures.sketch import weigh
from segeval_dist.result.files import write_files
from segeval_dist.result.outputs.folder import PLACES
from segeval_dist.result.tables import UNCLASSIFIED, csv_bytes
from segeval_dist.values import file_name
from segeval_dist.views import styles
from segeval_dist.views.exhibiting import Exhibitor
from segeval_dist.views.places_file import Point, write_places
from segeval_dist.views.raster_files import Layout, open_map
from segeval_dist.window import Window

ENDINGS = {"cog": ".tif", "zarr": ".zarr"}
# GDAL visits every tile of a COG to make its overviews.
MOST_COG_PIXELS = 2**36

Piece = tuple[str, Window, Runs | Array]  # its map's path without the ending; runs of pixels, or tiles


class Mapped(NamedTuple):
    pieces: list[Piece]
    points: list[Point]


@dataclass(frozen=True)
class Codes:
    """A pixel of an agreement map holds its cell of the confusion matrix, counted from 1 along the rows."""

    values: tuple[int, ...]
    names: tuple[str, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(len(self.values) * (len(self.values) + 1))

    def of(self, drawn: Array, predicted: Array) -> Array:
        places = {value: at for at, value in enumerate([*self.values, NONE])}
        pairs = zip(drawn.tolist(), predicted.tolist(), strict=True)
        return np.array([0 if a == NONE else 1 + places[a] * len(places) + places[b] for a, b in pairs], self.dtype)

    @cached_property
    def legend(self) -> list[tuple[int, str, str, str]]:
        """Each code, the expert's class, the model's, and its colour."""
        cells = product(enumerate(self.names), enumerate([*self.names, UNCLASSIFIED]))
        return [(code, a, b, self._colour(row, column)) for code, ((row, a), (column, b)) in enumerate(cells, 1)]

    def _colour(self, row: int, column: int) -> str:
        wrong = colours.UNCLASSIFIED if column == len(self.names) else colours.ERROR
        return colours.class_colour(row) if row == column else wrong


def write_maps(start: Start, exhibitor: Exhibitor, folder: Path, kind: str) -> None:
    """Into a new folder."""
    if kind not in ENDINGS:
        raise InputError(f"'{kind}' is not a format for maps. {suggest(kind, ENDINGS)}")
    if not exhibitor.classes:
        raise InputError(
            f"{exhibitor.plan.campaign.source}: maps compare classes. Give `classes`, or score `confusion`."
        )
    if kind == "cog" and any(job.window.area > MOST_COG_PIXELS for job in exhibitor.plan.jobs.values()):
        raise InputError("A COG of over 2^36 pixels takes too long to make, however empty. Use `--maps zarr`.")
    codes, points = Codes(tuple(exhibitor.classes), tuple(exhibitor.classes.values())), []
    with start() as runner:
        write_files(folder, {"legend.csv": csv_bytes(["value", "expert_class", "model_class", "colour"], codes.legend)})
        for name, job in exhibitor.plan.jobs.items():
            points += _write_image(runner, job, codes, folder / file_name(name), ENDINGS[kind])
        write_places(runner, exhibitor, points, folder / PLACES)


def _write_image(runner: Runner, job: Job, codes: Codes, folder: Path, ending: str) -> list[Point]:
    job = replace(job, image=replace(job.image, layers={k: own for k, own in job.image.layers.items() if k != SONAR}))
    patches = filter(job.image.may_be_scored, job.window.parts(job.sizes.patch))
    writers, points, seen = {}, [], defaultdict[str, set[int]](set)
    with ExitStack() as stack:
        for mapped in run_each(runner, (partial(_map_patch, job.cut(patch), codes, patch) for patch in patches)):
            points += mapped.points
            for name, window, piece in mapped.pieces:
                if name not in writers:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    layout = _layout(job, codes, isinstance(piece, Runs))
                    writers[name] = stack.enter_context(open_map(folder / (name + ending), layout))
                if isinstance(piece, Runs):
                    seen[name].update(np.flatnonzero(np.bincount(piece.codes)[1:]).tolist())
                    piece = decode(piece)
                writers[name](window, piece)
    for name in writers:
        cells = (codes.legend[at] for at in sorted(seen.get(name, ())))
        entries = ((code, colour, a if a == b else f"{a} taken for {b}") for code, a, b, colour in cells)
        stops = colours.RIGHTS if name.endswith("/weight") else colours.ERRORS
        (folder / f"{name}.qml").write_bytes(styles.categories(entries) if name in seen else styles.shares(stops))
    return points


def _layout(job: Job, codes: Codes, is_agreement: bool) -> Layout:
    georef, tile = job.image.georef, job.rules.tile
    if is_agreement:
        return Layout(job.image.shape, codes.dtype, 0, georef, {code: colour for code, _, _, colour in codes.legend})
    shape = job.window.coarsened((tile, tile)).shape
    return Layout(shape, np.dtype(np.float32), np.nan, (georef or PICTURE).coarsened(tile))


def _map_patch(job: Job, codes: Codes, patch: Window) -> Mapped:
    mapped = Mapped([], [])
    for block in job.image.blocks(patch, patch.parts(job.sizes.block), job.rules):
        mapped.pieces.extend(_map_block(block, codes))
        for (name, expert, _), samples, model in block.point_pairs:
            predicted = model.palette[codes_at(model.runs, samples.rows, samples.columns)]
            columns = samples.rows + block.window.top, samples.columns + block.window.left, samples.values, predicted
            mapped.points.extend(Point(job.image.name, name, expert, *own) for own in np.array(columns).T.tolist())
    return mapped


def _map_block(block: Block, codes: Codes) -> Iterator[Piece]:
    tile = block.rules.tile
    tiles = block.window.coarsened((tile, tile))
    for key, pair in block.pairs.items():
        runs, drawn, predicted = combine(pair.expert.runs, pair.model.runs)
        table = codes.of(pair.expert.palette[drawn], pair.model.palette[predicted])
        name = f"{file_name(key.model)}/agreement-{file_name(key.expert)}"
        yield name, block.window, runs._replace(codes=table[runs.codes])
    for model in block.named(Role.MODEL):
        labelled, wrong = weigh(block, model, tile)[0]
        labelled[labelled == 0] = np.nan
        yield f"{file_name(model)}/error", tiles, (wrong / labelled).astype(np.float32)
        yield f"{file_name(model)}/weight", tiles, (labelled / tile**2).astype(np.float32)
    if (conflict := conflict_map(block)) is not None:
        yield "conflict", tiles, conflict
