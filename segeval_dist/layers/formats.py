"""Opens a layer's file or array as what its name says it is. Of a raster, no pixel is read."""

import threading
from collections.abc import Callable, Hashable
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.rasters.arrays import open_array
from segeval_dist.layers.rasters.npy import open_npy
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.rasters.zarr_opening import open_zarr
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Store, Stored
from segeval_dist.layers.vectors.features import Features
from segeval_dist.layers.vectors.tables import read_points

TABLE_ENDINGS = (".csv", ".tsv", ".txt")
VECTOR_ENDINGS = (".gpkg", ".shp", ".geojson", ".json", ".zip", ".fgb")
RASTER_ENDINGS = (".zarr", ".tif", ".tiff", ".vrt", ".png", ".npy")

# The keys that only some kinds of file take.
_OWN_KEYS = {
    "an array": {"variable", "plane", "scores", "probability", "offset"},
    "a raster file": {"band", "scores", "probability", "offset"},
    "a vector file": {"field", "layer", "encoding"},
    "a table": {"field", "x", "y", "encoding"},
}


class Opener:
    """For one run. A vector file that many images share is read once."""

    def __init__(self, places: Places) -> None:
        self._store_at = cache(partial(store_at, places=places))
        self._features: dict[Hashable, Features] = {}
        self._lock = threading.Lock()

    def open(self, spec: LayerSpec, description: str, wants_labels: bool = True) -> Raster | Features:
        data = self._open(spec, description, wants_labels)
        if isinstance(data, Raster) and (data.dtype.kind not in "biuf" or not all(data.shape)):
            raise InputError(
                f"{data.name}: it holds {shape_text(data.shape)} values of type {data.dtype}. A layer needs at "
                "least one pixel, and numbers."
            )
        return data

    def open_soon(self, spec: LayerSpec, description: str, wants_labels: bool) -> Callable[[], Raster | Features]:
        """Layers on a remote store are opened side by side."""
        opening = partial(self.open, spec, description, wants_labels)
        return self._store_at(spec.path).soon(opening) if isinstance(spec.path, str) else opening

    def _open(self, spec: LayerSpec, description: str, wants_labels: bool) -> Raster | Features:
        path = spec.path if isinstance(spec.path, str) else _folder_of(spec.path)
        if path is None:
            _check_keys(description, spec, "an array")
            return open_array(description, _for_array(spec, wants_labels))
        whole = self._store_at(path)
        store, key = whole.split()
        file = None if key.endswith(".zarr") else store.find(key)
        if file is None:
            if isinstance(whole, LocalStore) and not Path(whole.root).exists():
                raise InputError(f"{whole.root}: there is no such file or folder. Correct the path of {description}.")
            _check_keys(whole.root, spec, "an array")
            return open_zarr(whole, _for_array(spec, wants_labels), wants_labels)
        return self._open_file(store, file, spec, wants_labels)

    def _open_file(self, store: Store, file: Stored, spec: LayerSpec, wants_labels: bool) -> Raster | Features:
        name, ending = f"{store.root}/{file.key}", PurePosixPath(file.key).suffix.lower()
        if ending in TABLE_ENDINGS:
            _check_keys(name, spec, "a table")
            options = spec.encoding, spec.x, spec.y
            return self._once((name, options), lambda: read_points(name, store.document(file.key) or b"", *options))
        if ending in VECTOR_ENDINGS:
            from segeval_dist.layers.vectors.ogr import read_features

            _check_keys(name, spec, "a vector file")
            key = name, spec.layer, spec.encoding
            return self._once(key, lambda: read_features(store, file, spec.layer, spec.encoding))
        if ending == ".npy":
            _check_keys(name, spec, "an array")
            return open_npy(store, file, _for_array(spec, wants_labels))
        from segeval_dist.layers.rasters.gdal import open_gdal

        _check_keys(name, spec, "a raster file")
        return open_gdal(store, file, spec, wants_labels)

    def _once(self, key: Hashable, read: Callable[[], Features]) -> Features:
        with self._lock:
            if key not in self._features:
                self._features[key] = read()
            return self._features[key]


def _for_array(spec: LayerSpec, wants_labels: bool) -> LayerSpec:
    """An image may have an axis of bands, as scores do."""
    return spec if wants_labels else spec.model_copy(update={"scores": True})


def _folder_of(array: Any) -> str | None:
    """The path of a Zarr array on disk, whose chunks we can then check against a listing."""
    root = getattr(getattr(getattr(array, "store_path", None), "store", None), "root", None)
    return str((root / array.path).absolute()) if isinstance(root, Path) else None


def _check_keys(name: str, spec: LayerSpec, kind: str) -> None:
    for key in sorted(set().union(*_OWN_KEYS.values()) - _OWN_KEYS[kind]):
        if getattr(spec, key) not in (None, False):
            allowed = ", ".join(sorted(_OWN_KEYS[kind]))
            raise InputError(f"{name}: `{key}` does not apply to {kind}. Remove it; the keys for it are {allowed}.")
