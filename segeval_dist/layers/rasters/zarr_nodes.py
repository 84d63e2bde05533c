"""The groups and arrays of a Zarr store, and which of them is the map."""

import json
from typing import NamedTuple

from segeval_dist.errors import InputError
from segeval_dist.layers.rasters.variables import Variable, choose_variable
from segeval_dist.layers.request import Request
from segeval_dist.layers.stores.archive import ArchiveStore
from segeval_dist.layers.stores.store import Store
from segeval_dist.values import Json

_METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")


class Node(NamedTuple):
    store: Store
    metadata: Json
    attributes: Json

    @property
    def is_array(self) -> bool:
        return "shape" in self.metadata

    @property
    def ome(self) -> Json:
        return dict(self.attributes.get("ome", self.attributes))

    @property
    def axes(self) -> list[str] | None:
        names = self.metadata.get("dimension_names") or self.attributes.get("_ARRAY_DIMENSIONS")
        return names if names and all(names) else None

    @property
    def finest_level(self) -> str | None:
        """The path of the first level, if this group is a pyramid of OME-Zarr or of GeoZarr."""
        pyramid = self.ome.get("multiscales")
        if isinstance(pyramid, dict):
            return str(pyramid["layout"][0]["asset"]) if "layout" in pyramid else None
        return str(pyramid[0]["datasets"][0]["path"]) if pyramid else None


def is_zarr_folder(request: Request) -> bool:
    folder = request.store.below(request.key)
    return any(folder.find(key) for key in _METADATA_FILES)


def is_zipped_zarr(request: Request) -> bool:
    return root_of(request) is not None


def root_of(request: Request) -> Store | None:
    """The store's folder. In a zip file it is the top, or else the folder that was zipped."""
    if request.found is None:
        return request.store.below(request.key)
    archive = ArchiveStore.of(request.store, request.file)
    paths = (file.key.rpartition("/") for file in archive.listing())
    folder = min((folder for folder, _, name in paths if name in _METADATA_FILES), key=len, default=None)
    return None if folder is None else archive.below(folder) if folder else archive


def read_node(store: Store) -> Node | None:
    if (document := store.document("zarr.json")) is not None:
        metadata = json.loads(document)
        return Node(store, metadata, metadata.get("attributes") or {})
    if (document := store.document(".zarray") or store.document(".zgroup")) is not None:
        return Node(store, json.loads(document), json.loads(store.document(".zattrs") or "{}"))
    return None


def groups_above(node: Node) -> list[Node]:
    """The groups that hold a node, the nearest first. A folder named *.zarr is the top."""
    groups: list[Node] = []
    while not node.store.root.endswith(".zarr"):
        folder, _ = node.store.split()
        group = read_node(folder) if folder.root.removeprefix("s3:").strip("/") else None
        if group is None or group.is_array:
            break
        groups.append(node := group)
    return groups


def find_array(node: Node, variable: str | None, wants_labels: bool) -> Node:
    if node.is_array:
        if variable:
            raise InputError(f"{node.store.root}: this is an array, not a group of them. Remove `variable`.")
        return node
    # An OME image keeps its label maps in a group beside its own pixels.
    if wants_labels and (labels := read_node(node.store.below("labels"))) and "labels" in labels.ome:
        node = labels
    if variable and (chosen := read_node(node.store.below(variable.strip("/")))):
        return find_array(chosen, None, wants_labels)
    if node.finest_level and (level := read_node(node.store.below(node.finest_level))):
        return find_array(level, variable, False)
    found = ((name, read_node(node.store.below(name))) for name in node.store.children() if name[0] != ".")
    children = {name: child for name, child in found if child}
    # A group may hold a map, so it counts as one.
    variables = {
        name: Variable(child.metadata.get("shape", (0, 0)), None, child.attributes) for name, child in children.items()
    }
    return find_array(children[choose_variable(node.store.root, variables, variable)], None, wants_labels)
