"""The tags of a TIFF file's first page. Pillow would also read every tile's offset, of which a mosaic has millions."""

import io
import struct
from collections.abc import Collection
from typing import NamedTuple

from segeval_dist.layers.stores.store import Store, Stored, StoredFile

# The bytes that one value takes, by the code of its type.
_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
# These say where in the file each strip or tile is, and how long.
_LAYOUT_TAGS = (273, 279, 324, 325)


class TiffHeader(NamedTuple):
    order: str  # of the bytes, as `struct` writes it
    values: dict[int, bytes]  # by tag, as stored
    has_more_pages: bool

    def numbers(self, tag: int, kind: str) -> tuple[float, ...]:
        """A tag's values, as this `struct` type. There are none if the tag is absent."""
        stored = self.values.get(tag, b"")
        return struct.unpack_from(f"{self.order}{len(stored) // struct.calcsize(kind)}{kind}", stored)


def read_tiff_header(store: Store, file: Stored, wanted: Collection[int] | None = None) -> TiffHeader | None:
    """With the `wanted` tags, or all but those of the file's layout. None if the file is not a whole TIFF."""
    with io.BufferedReader(StoredFile(store, file), 1 << 14) as stream:
        start = stream.read(16)
        if start[:2] not in (b"II", b"MM"):
            return None
        order, is_big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
        # A directory is a count of entries. Each has a tag, a type, a length, and its value or the place of that.
        formats = ("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s")
        place, count, entry = (struct.Struct(order + text) for text in formats)
        try:
            stream.seek(min(place.unpack_from(start, place.size)[0], file.size))
            (entries,) = count.unpack(stream.read(count.size))
            directory = list(entry.iter_unpack(stream.read(min(entries, 1 << 16) * entry.size)))
            (next_page,) = place.unpack(stream.read(place.size))
        except struct.error:
            return None
        values = {}
        for tag, kind, length, value in directory:
            if tag in _LAYOUT_TAGS or (wanted is not None and tag not in wanted):
                continue
            size = length * _TYPE_BYTES.get(kind, 1)
            if size > place.size:
                stream.seek(min(place.unpack(value)[0], file.size))
                value = stream.read(min(size, file.size))
            values[tag] = value[:size]
        return TiffHeader(order, values, next_page != 0)
