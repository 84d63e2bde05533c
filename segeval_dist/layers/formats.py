"""The table of formats: how each is recognised, which keys it takes, and what reads it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import PurePosixPath
from typing import Any

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.request import Request

# Each format's library takes up to half a second to import, so the lambdas below put that off until it is used.
lazy from segeval_dist.layers import geopackage
lazy from segeval_dist.layers.rasters import gdal, netcdf, npy, zarr_nodes, zarr_opening
lazy from segeval_dist.layers.vectors import ogr, parquet, tables


class Kind(Enum):
    """Formats of one kind take the same keys. The values are for messages."""

    ARRAY = "an array"
    RASTER = "a raster file"
    VECTOR = "a vector file"
    TABLE = "a table"

    @property
    def has_pixels(self) -> bool:
        return self in (Kind.ARRAY, Kind.RASTER)


_KEYS = {
    Kind.ARRAY: {"variable", "plane", "scores", "probability", "offset"},
    Kind.RASTER: {"band", "layer", "scores", "probability", "offset"},
    Kind.VECTOR: {"field", "layer", "encoding"},
    Kind.TABLE: {"field", "layer", "x", "y", "encoding"},
}
_FOREIGN_KEYS = {kind: sorted(set().union(*_KEYS.values()) - keys) for kind, keys in _KEYS.items()}


@dataclass(frozen=True)
class Format:
    name: str
    kind: Kind
    endings: tuple[str, ...]
    # Gives a `Raster`, without reading its pixels, or `Features`.
    open: Callable[[Request], Any]
    # Tells from its content whether a file is of this format, where the ending does not.
    recognises: Callable[[Request], bool] | None = None
    # Gives the values that `layer` may take.
    layers: Callable[[Request], list[str]] | None = None
    is_folder: bool = False
    has_any_ending: bool = False


def _raster(name: str, *endings: str, **more: Any) -> Format:
    return Format(name, Kind.RASTER, endings, lambda request: gdal.open_gdal(request), **more)


def _vector(name: str, *endings: str, **more: Any) -> Format:
    return Format(
        name,
        Kind.VECTOR,
        endings,
        lambda request: ogr.read_features(request),
        layers=lambda request: ogr.layer_names(request),
        **more,
    )


def _is_ascii_grid(request: Request) -> bool:
    return request.first_bytes(64).lstrip().lower().startswith((b"ncols", b"nrows"))


_ZARR = Format("Zarr", Kind.ARRAY, (".zarr",), lambda request: zarr_opening.open_zarr(request), is_folder=True)
_NETCDF = Format("NetCDF", Kind.ARRAY, (".nc", ".nc4", ".h5", ".hdf5"), lambda request: netcdf.open_netcdf(request))

# A file has the first format that fits. Those that list its ending come before those that take any.
FORMATS = (
    _ZARR,
    replace(_ZARR, endings=(), has_any_ending=True, recognises=lambda request: zarr_nodes.is_zarr_folder(request)),
    Format(
        "zipped Zarr",
        Kind.ARRAY,
        (".zip", ".ozx"),
        _ZARR.open,
        recognises=lambda request: zarr_nodes.is_zipped_zarr(request),
    ),
    _NETCDF,
    Format("NumPy", Kind.ARRAY, (".npy",), lambda request: npy.open_npy(request)),
    Format("zipped NumPy", Kind.ARRAY, (".npz",), lambda request: npy.open_npz(request)),
    _raster("GeoTIFF", ".tif", ".tiff"),
    _raster("VRT", ".vrt"),
    _raster("PNG", ".png"),
    _raster("JPEG", ".jpg", ".jpeg"),
    _raster("Erdas Imagine", ".img"),
    _raster("ESRI ASCII grid", ".asc"),
    _raster("ESRI ASCII grid", ".txt", recognises=_is_ascii_grid),
    _raster(
        "GeoPackage raster",
        ".gpkg",
        recognises=lambda request: geopackage.means_raster(request),
        layers=lambda request: geopackage.layer_names(request),
    ),
    Format(
        "GeoPackage",
        Kind.VECTOR,
        (".gpkg",),
        lambda request: ogr.read_features(request),
        layers=lambda request: geopackage.layer_names(request),
    ),
    _vector("shapefile", ".shp"),
    _vector("GeoJSON", ".geojson", ".json", ".geojsonl"),
    _vector("FlatGeobuf", ".fgb"),
    _vector("KML", ".kml", ".kmz"),
    _vector("GML", ".gml"),
    _vector("file geodatabase", ".gdb", is_folder=True),
    _vector("zipped vector file", ".zip"),
    Format("GeoParquet", Kind.VECTOR, (".parquet", ".geoparquet"), lambda request: parquet.read_geoparquet(request)),
    Format("CSV", Kind.TABLE, (".csv", ".tsv", ".txt"), lambda request: tables.read_csv(request)),
    Format("workbook", Kind.TABLE, (".xlsx", ".xlsm", ".ods"), lambda request: tables.read_workbook(request)),
    # GDAL would read NetCDF too, but upside down where the coordinates lack CF attributes.
    replace(_NETCDF, endings=(), has_any_ending=True, recognises=lambda request: gdal.is_netcdf(request)),
    _raster("GDAL raster", recognises=lambda request: gdal.is_raster(request), has_any_ending=True),
)

# Text, JSON and zip files lie about for many reasons, so they are layers only where a user names them.
_COMMON_ENDINGS = (".txt", ".json", ".zip")
_INSTEAD = {
    (".xls",): "Save it as .xlsx or as CSV",
    (".mat", ".pt", ".pth", ".pkl", ".pickle", ".rds"): "Save its map as .npy or as a GeoTIFF",
    (".xtf", ".jsf", ".all", ".kmall", ".s7k", ".son"): "Make a mosaic of these pings, and export it as a GeoTIFF",
    (".tab", ".mif", ".gpx", ".dxf", ".dwg"): "Export its polygons or points as a GeoPackage",
    (".dbf", ".shx", ".prj"): "Name the .shp file beside it",
    (".qgz", ".qgs", ".aprx", ".mxd", ".lyr", ".lyrx"): "Name the file that holds the project's data",
}


def format_of(request: Request) -> Format | None:
    """None for a folder that is not one layer by itself. A file of no format is refused."""
    is_folder = request.found is None
    of_any_ending = [entry for entry in FORMATS if entry.has_any_ending and entry.is_folder == is_folder]
    for entry in formats_by_ending(request) or of_any_ending:
        if entry.recognises is None or entry.recognises(request):
            return entry
    if is_folder:
        return None
    advice = next((advice for endings, advice in _INSTEAD.items() if request.ending in endings), None)
    raise InputError(
        f"{request.name}: segeval does not read this format. "
        f"{advice or 'Export it as a GeoTIFF, a GeoPackage or a CSV file'}."
    )


def formats_by_ending(request: Request) -> list[Format]:
    return [
        entry for entry in FORMATS if request.ending in entry.endings and entry.is_folder == (request.found is None)
    ]


def format_by_name(file_name: str) -> Format | None:
    """The usual format of a file that is found in a folder, or None if it does not look like a layer."""
    ending = PurePosixPath(file_name).suffix.lower()
    if file_name.lower().endswith(".zarr.zip"):
        ending = ".zarr"
    if file_name.startswith((".", "~$")) or ending in _COMMON_ENDINGS:
        return None
    return next((entry for entry in FORMATS if ending in entry.endings and entry.recognises is None), None)


def check_keys(name: str, spec: LayerSpec, kind: Kind) -> None:
    for key in _FOREIGN_KEYS[kind]:
        value = getattr(spec, key)
        if value is not None and value is not False:
            allowed = ", ".join(sorted(_KEYS[kind]))
            raise InputError(
                f"{name}: `{key}` does not apply to {kind.value}. Remove it; the keys for it are {allowed}."
            )
