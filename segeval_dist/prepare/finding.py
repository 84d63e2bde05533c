"""From the files and folders that a user names to layers: their roles, names and patterns."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import Places
from segeval_dist.errors import InputError
from segeval_dist.layers.formats import RASTER_ENDINGS, TABLE_ENDINGS, VECTOR_ENDINGS
from segeval_dist.layers.patterns import SLOT
from segeval_dist.layers.rasters.zarr_opening import is_zarr
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.stores.store import Store

GRADE_WORDS = "grade|confiden|certain|(^|[^a-z])sure"
_ROLE_WORDS = {
    Role.GRADES: GRADE_WORDS,
    Role.MODEL: "pred|model|candidate",
    Role.EXPERT: r"expert|label|mask|truth|annot|reference|benchmark|gold|(^|[^a-z])gt([^a-z]|$)",
    Role.SONAR: "sonar|backscatter|mosaic|image",
}
# Text, JSON and zip files lie about for many reasons, so they are taken only when named.
_ENDINGS = {*RASTER_ENDINGS, *VECTOR_ENDINGS, *TABLE_ENDINGS} - {".txt", ".json", ".zip"}


@dataclass(frozen=True)
class Found:
    role: Role
    name: str
    path: str  # with `{image}` for a folder of files
    files: tuple[str, ...]
    skipped: tuple[str, ...] = ()  # maps in its folder that the pattern does not match


def find_layers(given: Sequence[tuple[Role | None, str]]) -> list[Found]:
    """A path without a role gets one from its name. If it is the only path, it is a folder of layers."""
    paths = [(role, path if "://" in path else os.path.abspath(path)) for role, path in given]  # noqa: PTH100
    stores = [(role, store_at(path, Places(Path()))) for role, path in paths]
    if len(stores) == 1 and stores[0][0] is None:
        stores = [(None, child) for child in _layers_in(stores[0][1])]
    found = [_describe(role, store) for role, store in stores]
    folders = [layer for layer in found if SLOT in layer.path]
    if len(folders) > 1 and not set.intersection(*(set(_stems(layer)) for layer in folders)):
        found = [_without_affixes(layer) if SLOT in layer.path else layer for layer in found]
    names = Counter((layer.role, layer.name) for layer in found)
    return [
        replace(layer, name=f"{layer.name}-{at}") if names[layer.role, layer.name] > 1 else layer
        for at, layer in enumerate(found, 1)
    ]


def _is_layer(store: Store) -> bool:
    folder, name = store.split()
    return folder.find(name) is not None or is_zarr(store)


def _files_in(store: Store) -> list[str]:
    return [name for name in store.children() if PurePosixPath(name).suffix.lower() in _ENDINGS and name[0] != "."]


def _layers_in(store: Store) -> Iterator[Store]:
    files = _files_in(store)
    for name in store.children():
        if name in files or (name[0] != "." and _files_in(store.below(name))):
            yield store.below(name)


def _describe(role: Role | None, store: Store) -> Found:
    name, path = PurePosixPath(store.root).stem, store.root
    files: tuple[str, ...] = (path,)
    skipped: tuple[str, ...] = ()
    if not _is_layer(store):
        inside = _files_in(store)
        if not inside:
            raise InputError(f"{store.root}: there is no such file, and no folder of maps. Check the path.")
        ending = Counter(PurePosixPath(file).suffix for file in inside).most_common(1)[0][0]
        name, path = PurePosixPath(store.root).name, f"{store.root}/{SLOT}{ending}"
        files = tuple(f"{store.root}/{file}" for file in inside if file.lower().endswith(ending.lower()))
        skipped = tuple(file for file in inside if not file.lower().endswith(ending.lower()))
    is_drawn = path.lower().endswith((*VECTOR_ENDINGS, *TABLE_ENDINGS))
    by_name = (role for role, words in _ROLE_WORDS.items() if re.search(words, name.lower()))
    return Found(role or next(by_name, Role.EXPERT if is_drawn else Role.MODEL), name, path, files, skipped)


def _stems(layer: Found) -> list[str]:
    return [PurePosixPath(file).stem for file in layer.files]


def _without_affixes(layer: Found) -> Found:
    """For folders whose files are named as in `mask_01.png` and `01_pred.png`."""
    stems = _stems(layer)
    start = re.match(r"(\D*[_\-. ])?", _shared_start(stems))
    end = re.match(r"(\D*[_\-. ])?", _shared_start([stem[::-1] for stem in stems]))
    assert start and end
    return replace(layer, path=layer.path.replace(SLOT, f"{start[0]}{SLOT}{end[0][::-1]}"))


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071  (by character is what is meant)
