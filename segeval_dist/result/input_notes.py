"""What the summary and the report say about the inputs: how much is labelled, and what was done to read them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from segeval_dist.result.evidence import share_text
from segeval_dist.values import Json, counted, some

_COUNTED = {
    "overlapping_pixels": "Pixels without a class because polygons, tiles or masks of different classes overlap",
    "repaired": "Invalid polygons repaired",
    "features_left_out": "Features without a class or a shape",
    "outside_grid": "Points outside the grid, which are left out",
    "far_from_maps": "Points over 100 km from every map, which are left out",
    "beyond_maps": "Points beyond every model's map, which are unclassified",
}


def input_notes(run: Json) -> Iterator[str]:
    """`run` is that part of a result."""
    yield from _labelled_notes(run["inputs"])
    yield from (f"The expert '{expert}' has no file for any image." for expert in run.get("experts_without_files", ()))
    if run["unlabelled_images"]:
        yield f"No expert has labelled {some(run['unlabelled_images'])}."
    yield from _absent_chunk_notes(run["inputs"])
    yield from _placement_notes([layer for image in run["inputs"].values() for layer in image["layers"]])


def labelled_text(image: Json, layer: Json) -> str:
    """How much of an image's grid an expert's layer labels."""
    if layer["placement"] == "points":
        return counted(layer["labelled"], "point")
    return share_text(_labelled_share(image, layer))


def _labelled_share(image: Json, layer: Json) -> float:
    rows, columns = image["shape"]
    return float(layer["labelled"] / (rows * columns))


def _labelled_notes(images: Json) -> Iterator[str]:
    by_expert: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for name, image in images.items():
        for layer in image["layers"]:
            if "labelled" in layer:
                by_expert[layer["name"]].append((_labelled_share(image, layer), name, labelled_text(image, layer)))
    for expert, amounts in by_expert.items():
        if len(amounts) > 1 and all(share == 1 for share, _, _ in amounts):
            which = "every image" if len(amounts) == len(images) else f"{len(amounts):,} of the {len(images):,} images"
            yield f"Labelled by {expert}: 100% of {which}."
        else:
            listed = [f"{text} {'of' if text.endswith('%') else 'in'} {name}" for _, name, text in sorted(amounts)]
            yield f"Labelled by {expert}: {some(listed)}."


def _absent_chunk_notes(images: Json) -> Iterator[str]:
    by_layer: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, image in images.items():
        for layer in image["layers"]:
            if absent := layer.get("absent_chunks"):
                total = absent + layer["stored_chunks"]
                by_layer[layer["name"], layer["fill_class"]].append(f"{absent:,} of {total:,} in {name}")
    for (layer_name, fill_class), amounts in by_layer.items():
        yield f"Chunks of {layer_name} that are not stored, and so count as {fill_class}: {some(amounts)}."


def _placement_notes(layers: list[Json]) -> Iterator[str]:
    if warped := [layer["name"] for layer in layers if layer["placement"] in ("warped", "enlarged")]:
        yield f"Brought to the grid by nearest neighbour: {some(list(dict.fromkeys(warped)))}."
    if shifted := [layer["name"] for layer in layers if layer.get("half_cell_shift")]:
        names = some(list(dict.fromkeys(shifted)))
        yield (
            f"Half a cell off the grid, so that each pixel is a tie between two cells: {names}. "
            "Check whether their coordinates give the corners of cells or their centres."
        )
    yield from _datum_notes(layers)
    for key, what in _COUNTED.items():
        counts = Counter[str]()
        for layer in layers:
            counts[layer["name"]] += layer.get(key, 0) if layer["role"] in ("expert", "prediction") else 0
        if counts := +counts:
            yield f"{what}: {some([f'{count:,} in {name}' for name, count in counts.items()])}."


def _datum_notes(layers: list[Json]) -> Iterator[str]:
    """A mere change of projection is exact, and needs no note."""
    users: dict[tuple[str, float | None], dict[str, None]] = defaultdict(dict)
    for layer in layers:
        for step in layer.get("transformations", ()):
            if step["accuracy"] != 0:
                users[step["name"], step["accuracy"]][layer["name"]] = None
    for (name, accuracy), names in users.items():
        stated = "of unknown accuracy" if accuracy is None else f"accurate to {accuracy:g} m"
        yield f"Moved to the grid's datum, {stated}: {some(list(names))} ({name})."
