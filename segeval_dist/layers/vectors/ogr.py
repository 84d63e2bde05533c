"""Vector files and workbooks, through pyogrio."""

import codecs
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import pyogrio
from pyogrio.errors import CRSError, DataLayerError, DataSourceError

from segeval_dist.errors import InputError
from segeval_dist.layers.geo import is_in_degrees, stated_crs
from segeval_dist.layers.geopackage import ALL_LAYERS, choose_layer
from segeval_dist.layers.request import Request
from segeval_dist.layers.sheets import Row
from segeval_dist.layers.stores.copies import kept_copies
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.store import Span
from segeval_dist.layers.vectors.domains import read_domains
from segeval_dist.layers.vectors.features import Features, join_features
from segeval_dist.layers.vectors.geometry import from_wkb, geometry_of

# GDAL's remarks on rings and measured geometry, both of which are dealt with here.
warnings.filterwarnings("ignore", ".*(Non closed ring|winding order|Measured|organizePolygons)", module="pyogrio")


def read_features(request: Request) -> Features:
    if request.ending == ".shp":
        _refuse_torn_shapefile(request)
    name, wanted = request.name, request.spec.layer
    with _on_disk(request) as path:
        layers = _spatial_layers(path)
        if wanted != ALL_LAYERS or not layers:
            return _read_layer(request, path, choose_layer(name, wanted, layers, can_join=True))
        parts = []
        for layer in layers:
            part = _read_layer(request, path, layer)
            fields = {"layer": [layer] * len(part.numbers), **part.fields}
            parts.append(replace(part, name=f"{name}/{layer}", fields=fields, spare_field="layer"))
    return join_features(name, parts, None)


def _read_layer(request: Request, path: str, layer: str) -> Features:
    name, spec = request.name, request.spec
    about, numbers, contents, columns = pyogrio.raw.read(
        path,
        layer=layer,
        encoding=spec.encoding and codecs.lookup(spec.encoding).name,
        force_2d=True,
        return_fids=True,
        datetime_as_string=True,
    )
    domains = read_domains(path, request.ending, layer)
    fields = {str(field): column.tolist() for field, column in zip(about["fields"], columns, strict=True)}
    crs = None if "Undefined" in (about["crs"] or "")[:40] else about["crs"]
    in_degrees = is_in_degrees(stated_crs(name, spec.crs) or crs)
    geometry = geometry_of(name, *from_wkb(name, contents, numbers), in_degrees)
    return Features(name=name, crs=crs, fields=fields, numbers=numbers.tolist(), domains=domains, **geometry)


def layer_names(request: Request) -> list[str]:
    with _on_disk(request) as path:
        return _spatial_layers(path)


def read_columns(request: Request) -> dict[str, list[Any]]:
    """A table without shapes."""
    with _on_disk(request) as path:
        about, _, _, columns = pyogrio.raw.read(path, read_geometry=False)
    return {str(field): column.tolist() for field, column in zip(about["fields"], columns, strict=True)}


def read_sheets(request: Request) -> dict[str, list[Row]]:
    """Each sheet of a workbook, with its cells as text and its rows numbered as Excel shows them."""
    sheets = {}
    with _on_disk(request) as path:
        for sheet, _ in pyogrio.list_layers(path):
            about, numbers, _, columns = pyogrio.raw.read(
                path, layer=sheet, return_fids=True, HEADERS="DISABLE", FIELD_TYPES="STRING"
            )
            rows = ([(cell or "").strip() for cell in cells] for cells in zip(*columns, strict=True))
            numbered_rows = list(zip(numbers.tolist(), rows, strict=False))
            # In a workbook of several sheets, GDAL may take the first row for the names of the fields all the same.
            header = ["" if re.fullmatch(r"Field\d+", field) else field.strip() for field in about["fields"]]
            sheets[str(sheet)] = [(1, header), *numbered_rows] if any(header) else numbered_rows
    return sheets


def _refuse_torn_shapefile(request: Request) -> None:
    """GDAL would give the lost features as empty ones. The header counts 16-bit words."""
    if request.file.size >= 28:
        (length,) = request.store.read([Span(request.file, 24, 28)])
        if request.file.size < 2 * int.from_bytes(length):
            raise InputError(f"{request.name}: the file is cut short. Export it again, or restore it from a copy.")


@contextmanager
def _on_disk(request: Request) -> Iterator[str]:
    """A path that pyogrio can read. Its errors become ours."""
    name, store = request.name, request.store
    path = name
    # pyogrio takes a "!" for the end of an archive's name, and would open some other file.
    if not isinstance(store, LocalStore) or "!" in name:
        if request.found is None:
            files = tuple(file._replace(key=f"{request.key}/{file.key}") for file in store.below(request.key).listing())
        else:
            files = store.with_side_files(request.file)
        copies = kept_copies(store, files)
        path = str(copies.path_of(request.key))
    try:
        yield path
    except (DataSourceError, DataLayerError, CRSError, ParseError) as error:
        if "not recognized as" in str(error) and request.ending in (".json", ".zip"):
            raise InputError(
                f"{name}: segeval does not read this format. It reads JSON only if it is GeoJSON, and a zip file only "
                "if it holds Zarr, a shapefile or a geodatabase. Export it as one of those, or as a mask."
            ) from None
        cause = str(error).partition("; It might")[0].partition(" Set SHAPE")[0].rstrip(".").replace(path, name)
        raise InputError(f"{name}: it cannot be read as polygons or points ({cause}). Export it again.") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{name}: its text cannot be read ({error}). Name its `encoding`, such as cp1252.") from None


def _spatial_layers(path: str) -> list[str]:
    # QGIS keeps its styles in a table without geometry.
    return [str(name) for name, geometry in pyogrio.list_layers(path) if geometry is not None]
