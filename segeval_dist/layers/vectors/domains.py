"""The names that a geodatabase or a GeoPackage gives to a field's codes, which ArcGIS calls a coded-value domain."""

from collections import defaultdict
from xml.etree import ElementTree

import pyogrio
from pyogrio.errors import DataLayerError

from segeval_dist.campaign.fields import stored
from segeval_dist.values import Value

Domains = dict[str, dict[Value, str]]  # by field, then by code

_GEOPACKAGE_TABLES = """
    SELECT count(*) FROM sqlite_master WHERE name IN ('gpkg_data_columns', 'gpkg_data_column_constraints')
"""
_GEOPACKAGE_CODES = """
    SELECT table_name, column_name, value, codes.description
    FROM gpkg_data_columns JOIN gpkg_data_column_constraints AS codes USING (constraint_name)
    WHERE constraint_type = 'enum'
"""


def read_domains(path: str, ending: str, layer: str) -> Domains:
    """pyogrio does not give them, but it can read the tables that they are kept in."""
    if ending == ".gpkg":
        return _of_geopackage(path, layer)
    return _of_geodatabase(path, layer) if ending in (".gdb", ".zip") else {}


def _of_geopackage(path: str, layer: str) -> Domains:
    domains: Domains = defaultdict(dict)
    (tables,) = pyogrio.raw.read(path, sql=_GEOPACKAGE_TABLES)[3]
    if tables[0] == 2:
        for table, field, code, name in zip(*pyogrio.raw.read(path, sql=_GEOPACKAGE_CODES)[3], strict=True):
            if table.lower() == layer.lower() and code and name:
                domains[field][stored(code)] = name
    return dict(domains)


def _of_geodatabase(path: str, layer: str) -> Domains:
    if pyogrio.read_info(path, layer=layer)["driver"] != "OpenFileGDB":
        return {}
    try:
        about, _, _, columns = pyogrio.raw.read(path, layer="GDB_Items", read_geometry=False, LIST_ALL_TABLES="YES")
    except DataLayerError:
        # Before ArcGIS 10 there was no such table.
        return {}
    texts = columns[list(about["fields"]).index("Definition")]
    items = [ElementTree.fromstring(text) for text in texts if text]
    codes = {item.findtext("DomainName"): _coded_values(item) for item in items if item.find("CodedValues") is not None}
    tables = (item for item in items if item.findtext("Name") == layer)
    fields = (field for table in tables for field in table.findall("GPFieldInfoExs/*"))
    return {
        field.findtext("Name", ""): codes[name] for field in fields if (name := field.findtext("DomainName")) in codes
    }


def _coded_values(domain: ElementTree.Element) -> dict[Value, str]:
    pairs = ((entry.findtext("Code", ""), entry.findtext("Name", "")) for entry in domain.findall("CodedValues/*"))
    return {stored(code): name for code, name in pairs if code.strip() and name.strip()}
