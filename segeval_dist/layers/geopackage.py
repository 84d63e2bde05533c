"""What a GeoPackage holds, which may be features, rasters or both."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.request import Request
from segeval_dist.layers.stores.copies import kept_copies
from segeval_dist.layers.stores.local import LocalStore

# As a `layer`: all the layers of a vector file, as one.
ALL_LAYERS = "*"
_RASTER_TYPES = ("tiles", "2d-gridded-coverage")
_JPEG_START = b"\xff\xd8"


def layer_names(request: Request) -> list[str]:
    return list(_contents(request))


def means_raster(request: Request) -> bool:
    contents = _contents(request)
    if request.spec.layer == ALL_LAYERS or not any(kind in _RASTER_TYPES for kind in contents.values()):
        return False
    return contents[choose_layer(request.name, request.spec.layer, list(contents))] in _RASTER_TYPES


def choose_layer(name: str, wanted: str | None, layers: list[str], can_join: bool = False) -> str:
    """The layer that `layer` names, which may be left out where a file has only one."""
    if wanted in layers or (wanted is None and len(layers) == 1):
        return wanted or layers[0]
    in_other_case = [layer for layer in layers if wanted and layer.casefold() == wanted.casefold()]
    if len(in_other_case) == 1:
        return in_other_case[0]
    if not layers:
        raise InputError(f"{name}: it holds no polygons or points. Export it again, with its geometry.")
    joining = f" If they are parts of one map, write `layer: '{ALL_LAYERS}'`." if can_join else ""
    raise InputError(f"{name}: choose one of its layers with `layer`. {suggest(wanted or '', layers)}{joining}")


def has_jpeg_tiles(request: Request, table: str) -> bool:
    """GDAL does not tell, and by default it writes the opaque tiles of a colour picture as JPEG."""
    quoted = table.replace('"', '""')
    with _connected(request) as database:
        query = f'SELECT 1 FROM "{quoted}" WHERE substr(tile_data, 1, 2) = ? LIMIT 1'
        return database.execute(query, [_JPEG_START]).fetchone() is not None


def _contents(request: Request) -> dict[str, str]:
    """The type of each table that has a place on the map."""
    with _connected(request) as database:
        rows = database.execute("SELECT table_name, lower(data_type) FROM gpkg_contents").fetchall()
    return {table: kind for table, kind in rows if kind in ("features", *_RASTER_TYPES)}


@contextmanager
def _connected(request: Request) -> Iterator[sqlite3.Connection]:
    path = Path(request.name)
    if not isinstance(request.store, LocalStore):
        copies = kept_copies(request.store, request.store.with_side_files(request.file))
        path = copies.path_of(request.key)
    # A file that QGIS has open keeps its latest edits in a log. Any other is read without writing beside it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            yield database
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"{request.name}: it cannot be read as a GeoPackage ({error}). Export it again.") from None
