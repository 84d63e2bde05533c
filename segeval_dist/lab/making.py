"""What the makers of maps share: training images kept apart, maps written by the workers, and a new campaign."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import zarr

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import Campaign
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.errors import InputError
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import open_image, without_other_ground
from segeval_dist.prepare.output import full_paths, mark_shared, write_campaign
from segeval_dist.prepare.zarr_writer import create_array
from segeval_dist.values import Json, file_name
from segeval_dist.window import Shape, Window


class Cells(Protocol):
    """What is known of each cell of an image: a pixel, or a tile. Windows are counted in cells."""

    @property
    def shape(self) -> Shape: ...

    def patch(self, side: int) -> Shape:
        """Whole squares of this side that are best read together."""

    def cut(self, window: Window) -> Self: ...

    def read(self, patch: Window, parts: Sequence[Window]) -> Iterator[Any]: ...


class Ground(NamedTuple):
    """An image, and what new maps need to lie on it."""

    image: Image
    grid: Grid

    @classmethod
    def open(cls, campaign: Campaign, name: str, opener: Opener, with_sonar: bool) -> Self:
        placed = open_image(campaign, name, opener, with_sonar)
        image, grid, _ = without_other_ground(campaign, placed, [Role.SONAR if with_sonar else Role.MODEL])
        return cls(image, grid)

    @property
    def offset(self) -> Json:
        """Where experts extend a grid without coordinates, the key that puts a map of it in its place."""
        return {"offset": list(self.grid.extent[:2])} if self.image.georef is None and self.grid.is_extended else {}

    def create(self, folder: Path, name: str, cell: int, chunk: int, bands: int | None, fill: np.generic) -> Json:
        """Create an empty map, and return its entry for a campaign."""
        image = self.image
        if self.offset and cell > 1:
            raise InputError(
                f"'{image.name}': a map by tile would not fit the grid as the experts extend it. Name a `grid`."
            )
        shape = (*filter(None, [bands]), *Window.of(image.shape).coarsened((cell, cell)).shape)
        path, georef = f"{file_name(image.name)}/{name}.zarr", image.georef and image.georef.coarsened(cell)
        create_array(folder / path, shape, fill.dtype, fill.item(), georef, {}, chunk)
        return {"path": path} | self.offset

    def fill(self, runner: Runner, cells: Cells, chunk: int, compute: Callable[[Any], Json], folder: Path) -> None:
        """`compute` gives each map's values, by its name, from what is read for one chunk."""
        work = partial(_fill_patch, chunk, compute, folder / file_name(self.image.name))
        patches = Window.of(cells.shape).parts(cells.patch(chunk))
        with self.image.explaining():
            list(run_each(runner, (partial(work, cells.cut(patch), patch) for patch in patches)))


def _fill_patch(chunk: int, compute: Callable[[Any], Json], folder: Path, cells: Cells, patch: Window) -> None:
    parts, arrays = list(patch.parts((chunk, chunk))), dict[str, Any]()
    for part, found in zip(parts, cells.read(patch, parts), strict=True):
        for name, values in compute(found).items():
            if name not in arrays:
                arrays[name] = zarr.open_array(folder / f"{name}.zarr", mode="r+")
            arrays[name][..., *part.slices] = values


def split(campaign: Campaign, train: Sequence[str], experts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The training images, and the others."""
    if campaign.classes is None:
        raise InputError(f"{campaign.source}: new maps need the campaign's `classes`. `segeval init` drafts them.")
    chosen = {name: campaign.images[name] for name in campaign.known("image", train, campaign.images)}
    campaign.known(
        "training image's expert", experts, [own for image in chosen.values() for own in image.present_experts]
    )
    for name, image in chosen.items():
        if not set(image.present_experts) & set(experts or image.present_experts):
            raise InputError(f"{campaign.source}: '{name}' has no labels to train on. Choose another image.")
    if not (others := [name for name in campaign.images if name not in chosen]):
        raise InputError(f"{campaign.source}: every image is for training, so none is left to map. Train on fewer.")
    return list(chosen), others


def refuse_taken(campaign: Campaign, names: Sequence[str]) -> None:
    for name in set(names) & set(campaign.models):
        raise InputError(f"{campaign.source}: it already has a model '{name}'. Rename or remove that one.")


def add_models(campaign: Campaign, ending: str, added: Mapping[str, Mapping[str, Json | None]], folder: Path) -> None:
    """Write a campaign of the images in `added`, each with its new models."""
    images = {name: full_paths(campaign.images[name], campaign.places) for name in added}
    for name, entry in images.items():
        entry["predictions"] = entry.get("predictions", {}) | dict(added[name])
        mark_shared(campaign, name, entry)
    write_campaign(campaign, folder, ending, images=images)
