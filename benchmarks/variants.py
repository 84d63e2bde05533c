"""Surveys that each differ from a plain one in one way. They are cut from a scene that the main job does not use."""

from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import zarr

from benchmarks.surveys import layer_names, speckled, survey, write_campaign
from segeval_dist.window import Shape, Window

SEED, TILE = 23, 32
CODECS = {
    "zstd": zarr.codecs.ZstdCodec(),
    "Blosc LZ4": zarr.codecs.BloscCodec(cname="lz4"),
    "gzip": zarr.codecs.GzipCodec(),
    "none": None,
}


@dataclass(frozen=True)
class Variant:
    side: int = 8192
    images: int = 1
    experts: int = 3
    models: int = 1
    classes: int = 7
    chunks: Shape = (2048, 2048)
    shards: Shape | None = None
    codec: str = "zstd"
    kind: str = "smooth"


VARIANTS = {
    "the plain case": Variant(),
    "512²": Variant(side=512),
    "2048²": Variant(side=2048),
    "100 images of 1024²": Variant(side=1024, images=100),
    "500 images of 512², 1 expert": Variant(side=512, images=500, experts=1),
    "5,000 images of 512², 1 expert": Variant(side=512, images=5000, experts=1),
    "1 expert": Variant(experts=1),
    "10 experts": Variant(experts=10),
    "8 models": Variant(models=8),
    "2 classes": Variant(classes=2),
    "200 classes": Variant(classes=200),
    "chunks of 256²": Variant(chunks=(256, 256)),
    "one chunk": Variant(chunks=(8192, 8192)),
    "strips of 16 rows": Variant(chunks=(16, 8192)),
    "shards of 4096², chunks of 512²": Variant(chunks=(512, 512), shards=(4096, 4096)),
    **{f"codec: {codec}": Variant(codec=codec) for codec in list(CODECS)[1:]},
    **{
        kind: Variant(kind=kind)
        for kind in ("5% speckle", "pure noise", "per tile", "grades by patch", "1% labelled", "one far boundary")
    },
}


def write(root: Path, variant: Variant, scene_side: int = 8192) -> Path:
    folder = root / "-".join(map(str, ("variant", *astuple(variant))))
    if (folder / "campaign.yaml").exists():
        return folder / "campaign.yaml"
    scene = survey(root, scene_side, seed=SEED, experts=max(variant.experts, 3), models=variant.models).parent
    read = cache(lambda name: zarr.open_array(scene / f"{name}.zarr", mode="r")[:])
    rng, shape = np.random.default_rng(SEED), (variant.side,) * 2
    for image in range(variant.images):
        window = Window.of(shape).shifted(*rng.integers(scene_side - variant.side + 1, size=2).tolist())
        place = folder / "images" / str(image) if variant.images > 1 else folder
        for name in layer_names(variant.experts, variant.models):
            pixels = _changed(variant, name, read, window)
            zarr.create_array(
                place / f"{name}.zarr",
                data=pixels,
                chunks=tuple(map(min, variant.chunks, pixels.shape, strict=True)),
                shards=variant.shards,
                compressors=CODECS[variant.codec],
                overwrite=True,
            )
    return write_campaign(
        folder, variant.experts, variant.models, variant.classes, "images/{image}/" * (variant.images > 1)
    )


def _changed(variant: Variant, name: str, read, window: Window) -> np.ndarray:
    pixels, is_model, is_grades = read(name)[window.slices], name.startswith("model"), name.endswith("grades")
    rows, columns = np.ogrid[window.slices]
    match variant.kind:
        case "5% speckle" | "pure noise" if is_model:
            return speckled(pixels, 0.05 if variant.kind == "5% speckle" else 1, SEED, window)
        case "per tile" if is_model:
            return pixels[TILE // 2 :: TILE, TILE // 2 :: TILE]
        case "grades by patch" if is_grades:
            # As when an expert grades each polygon, where the scene's grades fall off towards each boundary.
            return read(name.removesuffix("-grades"))[window.slices] % 3 + 1
        case "1% labelled" if not is_model:
            chosen = np.random.default_rng(SEED).permutation(1600).reshape(40, 40) < 16
            return pixels * chosen[rows * 40 // variant.side % 40, columns * 40 // variant.side % 40]
        case "one far boundary" if not is_model:
            return np.ones_like(pixels) + (not is_grades) * (rows + columns < variant.side // 16)
    if is_grades or variant.classes == 7:
        return pixels
    # Each square of the survey has seven classes of its own.
    return ((pixels + 7 * (rows // 1024 * 8 + columns // 1024) * (variant.classes > 7)) % variant.classes + 1).astype(
        "u1"
    )
