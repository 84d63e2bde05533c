"""The files that a folder or a glob stands for."""

from collections import defaultdict
from fnmatch import fnmatchcase

from segeval_dist.campaign import Places
from segeval_dist.errors import InputError
from segeval_dist.layers.formats import format_by_name
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.stores.store import Store
from segeval_dist.values import some

# GDAL and ArcGIS keep these beside a raster, so `tiles/*` must not take them for tiles.
_SIDE_ENDINGS = (".ovr", ".msk", ".aux.xml", ".vat.dbf")


def is_glob(path: str) -> bool:
    return "*" in path or "?" in path


def maps_in(folder: Store) -> list[str]:
    """The paths of a folder's tiles. Other files, such as an index of the tiles or their side files, are left aside."""
    names = folder.children()
    rasters: dict[str, list[str]] = defaultdict(list)
    vectors: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if entry := format_by_name(name):
            (rasters if entry.kind.has_pixels else vectors)[entry.name].append(name)
    by_format = rasters or vectors
    if not by_format:
        held = f"It holds {some(names, 3)}" if names else "It is empty"
        raise InputError(
            f"{folder.root}: this folder holds no map in a format that segeval reads. {held}. Name a file, or a glob "
            f"such as '{folder.root}/**/*.tif' for the folders below it."
        )
    examples = [found[0] for found in by_format.values()]
    ending = examples[0].rpartition(".")[2]
    if len(examples) > 1:
        raise InputError(
            f"{folder.root}: this folder holds files of several formats, such as {some(examples)}. Choose the tiles "
            f"with a glob, as in '{folder.root}/*.{ending}'."
        )
    if below := folder_with_more(folder, names, ending):
        raise InputError(
            f"{folder.root}: its folder '{below}' holds such maps too. Write '{folder.root}/**/*.{ending}' if they are "
            f"tiles of the same map, or '{folder.root}/*.{ending}' to leave them out."
        )
    return [f"{folder.root}/{name}" for found in by_format.values() for name in found]


def folder_with_more(folder: Store, names: list[str], ending: str) -> str | None:
    """The first of a folder's `names` that is a folder with files of this ending, if any is."""
    for name in names:
        # Looking into every name would take a request for each tile, and few folders have a dot in theirs.
        if "." not in name and any(matches_glob(child, f"*.{ending}") for child in folder.below(name).children()):
            return name
    return None


def matching(glob: str, places: Places) -> list[str]:
    """The paths that a glob matches, whatever their case. `**` stands for any number of folders."""
    parts = glob.replace("\\", "/").split("/")
    first = next(at for at, part in enumerate(parts) if is_glob(part))
    folder = store_at("".join(f"{part}/" for part in parts[:first]) or ".", places)
    paths = sorted(set(_walk(folder, parts[first:])))
    if parts[-1].endswith("*"):
        paths = [path for path in paths if format_by_name(path.rpartition("/")[2])]
    paths = [path for path in paths if not path.lower().endswith(_SIDE_ENDINGS)]
    if not paths:
        names = folder.children()
        seen = f"{folder.root} holds names such as '{names[0]}'" if names else f"There is nothing in {folder.root}"
        raise InputError(f"{glob}: no file matches it. {seen}. Correct the glob.")
    return paths


def matches_glob(name: str, glob: str) -> bool:
    """Brackets are just characters, and hidden files match nothing."""
    return not name.startswith(".") and fnmatchcase(name.lower(), glob.lower().replace("[", "[[]"))


def _walk(folder: Store, parts: list[str]) -> list[str]:
    if not parts:
        return [folder.root]
    part, *rest = parts
    if part == "**":
        inner = {file.key.rpartition("/")[0] for file in folder.listing()}
        above = {"/".join(key.split("/")[:depth]) for key in inner for depth in range(key.count("/") + 2)}
        folders = [folder.below(key) if key else folder for key in above if "/." not in f"/{key}"]
        return [path for below in folders for path in _walk(below, rest or ["*"])]
    names = [name for name in folder.children() if matches_glob(name, part)]
    return [path for name in names for path in _walk(folder.below(name), rest)]
