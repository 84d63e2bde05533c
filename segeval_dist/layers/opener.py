"""Opens what a layer's `path` stands for: a file, an array, a folder of tiles, or a file for each class."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers import folders
from segeval_dist.layers.formats import Format, Kind, check_keys, format_of, formats_by_ending
from segeval_dist.layers.rasters.arrays import open_array
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.rasters.stack import stack_bands
from segeval_dist.layers.request import Request, for_array
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Store
from segeval_dist.layers.vectors.features import Features, join_features
lazy from segeval_dist.layers.rasters.alike_tiles import AlikeTiles


class Tiles(NamedTuple):
    """Several rasters that are one layer."""

    name: str
    rasters: list[Raster]
    # Where each raster is the mask of one class, that class.
    classes: list[str] | None = None
    store: Store | None = None


Opened = Raster | Tiles | Features


class Opener:
    """For one run. A vector file that many images share is read once. Of a raster, only the header is read."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._store_at = lru_cache(maxsize=64)(partial(store_at, places=places))
        self._features: dict[Hashable, Features] = {}
        self._lock = threading.Lock()

    def open(self, spec: LayerSpec, description: str, wants_labels: bool = True) -> Opened:
        """`description` is what messages call the layer."""
        if spec.is_by_class:
            return self._open_classes(spec, description)
        path = spec.path if isinstance(spec.path, str) else _folder_of(spec.path)
        if path is None:
            check_keys(description, spec, Kind.ARRAY)
            return _checked(open_array(description, for_array(spec, wants_labels)))
        request = self.request(path, spec, wants_labels)
        if entry := self.format_of(request):
            return self._open_one(entry, request)
        return self._open_tiles(request, self._paths_below(path, request, description))

    def open_soon(self, spec: LayerSpec, description: str, wants_labels: bool) -> Callable[[], Opened]:
        """Layers on a remote store are opened side by side."""
        opening = partial(self.open, spec, description, wants_labels)
        return self._store_at(spec.path).soon(opening) if isinstance(spec.path, str) else opening

    def request(self, path: str, spec: LayerSpec, wants_labels: bool = True) -> Request:
        store, key = self._store_at(path).split()
        return Request(store, key, None if key.endswith(".zarr") else store.find(key), spec, wants_labels)

    def format_of(self, request: Request) -> Format | None:
        """None for a folder of tiles, a glob, or a path that leads nowhere."""
        is_missing = request.found is None and isinstance(request.store, LocalStore) and not Path(request.name).exists()
        is_glob = request.found is None and folders.is_glob(request.key)
        return None if is_missing or is_glob else format_of(request)

    def layer_names(self, request: Request) -> list[str]:
        """What `layer` may name in a file, if its format has layers."""
        listing = (entry.layers for entry in formats_by_ending(request) if entry.layers)
        return next((layers(request) for layers in listing), [])

    def _paths_below(self, path: str, request: Request, description: str) -> list[str]:
        folder = request.store.below(request.key)
        if folder.children() or (isinstance(folder, LocalStore) and Path(folder.root).is_dir()):
            return folders.maps_in(folder)
        if folders.is_glob(path):
            return folders.matching(path, self._places)
        raise InputError(f"{request.name}: there is no such file or folder. Correct the path of {description}.")

    def _open_one(self, entry: Format, request: Request) -> Raster | Features:
        spec = request.spec
        if entry.kind.has_pixels:
            return self._open_raster(entry, request)
        check_keys(request.name, spec, entry.kind)
        key = request.name, spec.layer, spec.encoding, spec.x, spec.y, spec.crs
        with self._lock:
            if key not in self._features:
                self._features[key] = entry.open(request)
            return self._features[key]

    def _open_raster(self, entry: Format, request: Request) -> Raster:
        check_keys(request.name, request.spec, entry.kind)
        return _checked(entry.open(request))

    def _open_tiles(self, whole: Request, paths: list[str]) -> Opened:
        alike_tiles = AlikeTiles()

        def open_tile(path: str) -> Raster | Features:
            request = self.request(path, whole.spec, whole.wants_labels)
            if (entry := format_of(request)) is None:
                raise InputError(f"{path}: this is a folder, not a tile. End the glob with a file, as in '*/*.tif'.")
            if entry.name == "GeoTIFF":
                return alike_tiles.open(request, partial(self._open_raster, entry))
            return self._open_one(entry, request)

        waiting = [whole.store.soon(partial(open_tile, path)) for path in paths]
        return _joined(whole.name, [opened() for opened in waiting], None, whole.store)

    def _open_classes(self, spec: LayerSpec, description: str) -> Opened:
        parts: list[Raster | Features] = []
        classes: list[str] = []
        for name, path in spec.path.items():
            # Each file holds one band, even where the layer is of scores.
            one_class = spec.model_copy(update={"path": path, "scores": False})
            opened = self.open(one_class, f"'{name}' in {description}")
            found: list[Raster | Features] = [*opened.rasters] if isinstance(opened, Tiles) else [opened]
            parts += found
            classes += [name] * len(found)
        name = parts[0].name if len(parts) == 1 else f"{parts[0].name} and the files of the other classes"
        joined = _joined(name, parts, classes)
        if not spec.scores:
            return joined
        if not isinstance(joined, Tiles) or len(classes) > len(spec.path):
            raise InputError(f"{name}: with `scores`, each class needs one raster. Join its tiles in a VRT.")
        return stack_bands(name, joined.rasters, classes)


def _joined(name: str, parts: list[Raster | Features], classes: list[str] | None, store: Store | None = None) -> Opened:
    rasters = [part for part in parts if isinstance(part, Raster)]
    features = [part for part in parts if isinstance(part, Features)]
    if rasters and features:
        raise InputError(
            f"{name}: {rasters[0].name} is a raster and {features[0].name} is not. The files of one layer must be of "
            "one kind."
        )
    if len(parts) == 1 and classes is None:
        return parts[0]
    return Tiles(name, rasters, classes, store) if rasters else join_features(name, features, classes)


def _checked(raster: Raster) -> Raster:
    if raster.dtype.kind not in "biuf" or not all(raster.shape):
        raise InputError(
            f"{raster.name}: it holds {shape_text(raster.shape)} values of type {raster.dtype}. A layer needs at "
            "least one pixel, and numbers."
        )
    return raster


def _folder_of(array: Any) -> str | None:
    """The path of a Zarr array on disk, whose chunks we can then check against a listing."""
    root = getattr(getattr(getattr(array, "store_path", None), "store", None), "root", None)
    return str((root / array.path).absolute()) if isinstance(root, Path) else None
