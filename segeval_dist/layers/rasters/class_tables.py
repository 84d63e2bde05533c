"""The names that GDAL and ArcGIS keep for a raster's values: category names and attribute tables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from segeval_dist.campaign import LayerSpec
from segeval_dist.campaign.fields import number
from segeval_dist.errors import InputError
from segeval_dist.layers.rasters.conventions import declared_names
from segeval_dist.layers.rasters.gdal_files import GdalFiles
from segeval_dist.layers.rasters.raster import ValueNames
from segeval_dist.layers.request import Request

# GDAL's codes for the type and the use of an attribute table's columns.
_TEXT_TYPE = "2"
_NAME_USE, _VALUE_USES = "2", ("5", "3")
# These formats keep names only in side files, or in the metadata that is passed here.
_PLAIN_DRIVERS = ("GTiff", "PNG", "JPEG")


def class_tables(files: GdalFiles, dataset: Any, band: int, tiff_metadata: str) -> tuple[ValueNames, ...]:
    """The likeliest first. `tiff_metadata` is the XML in which GDAL 3.12 and later keep a GeoTIFF's table."""
    tables = [*declared_names(dataset.tags() | dataset.tags(band))]
    if dataset.driver not in _PLAIN_DRIVERS or any(".aux" in key.lower() for key in files.seen):
        described = _described(dataset, band)
        categories = described.findall("CategoryNames/Category")
        tables.append({value: category.text or "" for value, category in enumerate(categories)})
        for table in described.findall("GDALRasterAttributeTable"):
            tables += _attribute_table(table)
    if "GDALRasterAttributeTable" in tiff_metadata:
        with suppress(ElementTree.ParseError):
            for table in ElementTree.fromstring(tiff_metadata).findall(f"Item[@sample='{band - 1}']/*"):
                tables += _attribute_table(table)
    if dataset.count == 1:
        tables += _value_attribute_table(files)
    named = ({value: name.strip() for value, name in table.items() if name.strip()} for table in tables)
    return tuple(table for table in named if table)


def _described(dataset: Any, band: int) -> ElementTree.Element:
    """rasterio gives neither categories nor tables, but GDAL writes both into a VRT, from any format."""
    with MemoryFile(ext=".vrt") as description:
        rasterio.shutil.copy(dataset, description.name, driver="VRT")
        return ElementTree.fromstring(description.read().decode(errors="replace")).findall("VRTRasterBand")[band - 1]


def _attribute_table(table: ElementTree.Element) -> Iterator[ValueNames]:
    fields = [[field.findtext(part, "") for part in ("Name", "Type", "Usage")] for field in table.findall("FieldDefn")]
    rows = [[cell.text or "" for cell in row] for row in table.findall("Row")]
    columns = dict(zip((name for name, _, _ in fields), zip(*rows, strict=False), strict=False))
    with_values = [name for name, _, use in fields if use in _VALUE_USES or name.lower() == "value"]
    # Without a column of values, the rows count them.
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    values = columns.get(with_values[0], ()) if with_values else [first + step * row for row in range(len(rows))]
    texts = sorted((use != _NAME_USE, at, name) for at, (name, kind, use) in enumerate(fields) if kind == _TEXT_TYPE)
    return _by_value(values, {name: columns.get(name, ()) for _, _, name in texts})


def _value_attribute_table(files: GdalFiles) -> Iterator[ValueNames]:
    """ArcGIS keeps a table beside the raster, as `map.tif.vat.dbf`."""
    file = files.side_file(".vat.dbf")
    if file is None:
        return iter(())
    from segeval_dist.layers.vectors.ogr import read_columns

    columns = read_columns(Request(files.store, file.key, file, LayerSpec(), True))
    values = next((column for name, column in columns.items() if name.lower() == "value"), None)
    if values is None:
        raise InputError(f"{files.store.path_of(file)}: this attribute table has no field 'Value'. Build it again.")
    texts = {name: column for name, column in columns.items() if any(isinstance(cell, str) for cell in column)}
    likeliest_first = sorted(texts, key=lambda name: not re.search("class|name", name, re.IGNORECASE))
    return _by_value(values, {name: texts[name] for name in likeliest_first})


def _by_value(values: Sequence[Any], columns: Mapping[str, Sequence[Any]]) -> Iterator[ValueNames]:
    for column in columns.values():
        with suppress(ValueError):
            yield {number(value): name or "" for value, name in zip(values, column, strict=False)}
