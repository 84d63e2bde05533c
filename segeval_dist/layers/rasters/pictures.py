"""Pictures that an image editor has spoilt: compressed with loss, turned by a tag, or anti-aliased."""

import io
import struct
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from segeval_dist.errors import InputError
from segeval_dist.layers.rasters.census import MASKED, count_values
from segeval_dist.layers.rasters.raster import Pixels, Raster
from segeval_dist.layers.rasters.tiff_header import read_tiff_header
from segeval_dist.layers.stores.store import Span, Store, Stored, StoredFile
from segeval_dist.window import Window

_ORIENTATION_TAG, _GDAL_METADATA_TAG = 274, 42112
_SAMPLE = (2048, 2048)

BLENDED = (
    "The mask looks anti-aliased or smoothly resized: its edges are blends of two classes. Draw it with a hard "
    "brush, and resize it only by nearest neighbour."
)


def refuse_lossy(name: str, driver: str, structure: Mapping[str, str]) -> None:
    method = f"{driver} {structure.get('COMPRESSION', '')}".upper()
    is_lossy = structure.get("COMPRESSION_REVERSIBILITY", "").startswith("LOSSY")
    if "JPEG" in method.split() or is_lossy or float(structure.get("MAX_Z_ERROR", 0)) > 0.5:
        raise InputError(
            f"{name}: it is compressed as JPEG or in another lossy way, which changes values near every edge. "
            "Export the original as PNG, or as a TIFF with LZW or Deflate."
        )


class Tags(NamedTuple):
    """What GDAL does not tell of a picture."""

    orientation: int = 1
    gdal_metadata: str = ""


def read_tags(store: Store, file: Stored, driver: str) -> Tags:
    """For a PNG, this also checks that the file is whole."""
    from PIL import Image

    if driver == "GTiff":
        return _tiff_tags(store, file)
    exif = Image.Exif()
    if driver == "PNG":
        exif.load(check_png(store, file).get(b"eXIf", b""))
    elif driver in ("JPEG", "WEBP"):
        from PIL.JpegImagePlugin import JpegImageFile
        from PIL.WebPImagePlugin import WebPImageFile

        # `Image.open` would refuse a large mosaic, though no pixel is decoded here.
        with io.BufferedReader(StoredFile(store, file)) as stream, suppress(SyntaxError, OSError):
            exif = (JpegImageFile if driver == "JPEG" else WebPImageFile)(stream).getexif()
    return Tags(exif.get(_ORIENTATION_TAG, 1))


def _tiff_tags(store: Store, file: Stored) -> Tags:
    header = read_tiff_header(store, file, (_ORIENTATION_TAG, _GDAL_METADATA_TAG))
    if header is None:
        return Tags()
    orientation = max(header.numbers(_ORIENTATION_TAG, "H"), default=1)
    return Tags(int(orientation), header.values.get(_GDAL_METADATA_TAG, b"").decode(errors="replace").rstrip("\0"))


def is_black_on_transparent(raster: Raster) -> bool:
    """Whether some pixels are transparent and all the others are 0, as where a mask is painted with a black brush."""
    whole, has_transparent_pixels = Window.of(raster.shape), False
    with ExitStack() as stack:
        read = raster.reader(whole, stack)
        for values, valid, _ in map(read, whole.parts(_SAMPLE)):
            if values.any(where=True if valid is None else valid):
                return False
            has_transparent_pixels |= valid is not None and not valid.all()
    return has_transparent_pixels


def refuse_rotated(name: str, tags: Tags) -> None:
    """Viewers turn such a picture and most classifiers do not, so which way it was meant cannot be known."""
    if tags.orientation in range(2, 9):
        raise InputError(
            f"{name}: its EXIF orientation ({tags.orientation}) asks viewers to rotate or mirror it, so what people "
            "see is not what programs read. Save it again with the rotation applied to the pixels, and turn any layer "
            "that was made from the stored pixels in the same way."
        )


def check_png(store: Store, file: Stored) -> dict[bytes, bytes]:
    """Its chunks other than pixels. GDAL's fast decoder would read a torn file as noise, without a word."""
    content, at = memoryview(store.read([Span.whole(file)])[0]), 8
    chunks: dict[bytes, bytes] = {}
    while b"IEND" not in chunks:
        size, kind = struct.unpack_from(">I4s", content, at) if at + 8 <= len(content) else (0, b"")
        end = at + 8 + size
        if end + 4 > len(content) or zlib.crc32(content[at + 4 : end]) != int.from_bytes(content[end : end + 4]):
            raise InputError(
                f"{store.root}/{file.key}: it is torn or damaged. Save it again, or restore it from a copy."
            )
        chunks[kind], at = b"" if kind == b"IDAT" else bytes(content[at + 8 : end]), end + 4
    return chunks


def looks_blended(raster: Raster, near: tuple[int, int] = (0, 0)) -> bool:
    """Whether most of a picture's values occur only in thin lines, between areas of the others."""
    corner = (max(at - side // 2, 0) for at, side in zip(near, _SAMPLE, strict=True))
    window = Window.of(_SAMPLE).shifted(*corner).overlap(Window.of(raster.shape))
    if not raster.is_picture or min(window.shape) < 2:
        return False
    with ExitStack() as stack:
        values = raster.reader(window, stack)(window).values
    inner = values[:-1, :-1]
    is_flat = (inner == values[1:, :-1]) & (inner == values[:-1, 1:]) & (inner == values[1:, 1:])
    on_edges, in_areas = (count_values(Pixels(inner, chosen)) for chosen in (~is_flat, is_flat))
    del on_edges[MASKED]
    # A blend may fill a 2 × 2 square by chance, but not often.
    thin = [count for value, count in on_edges.items() if in_areas[value] * 20 < count]
    return len(thin) > max(2, len(on_edges) - len(thin)) and sum(thin) < values.size / 4
