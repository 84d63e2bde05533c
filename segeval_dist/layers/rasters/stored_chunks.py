"""How much of an array is in files. The rest reads as its fill value, whether it was left out or lost."""

import heapq
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from segeval_dist.layers.stores.store import Stored

SAMPLED_FILES = 32


class StoredChunks(NamedTuple):
    layout: str  # the shapes of the array and of a chunk. Only arrays that are laid out alike can be compared
    stored: int
    absent: int
    stored_area: int  # in the array's own pixels
    # The smallest hashes of its files' names and versions. They show whether a later array has the very same files.
    sample: list[int]

    @classmethod
    def total(cls, tiles: Sequence[StoredChunks]) -> StoredChunks:
        return cls(
            layout=", ".join(sorted({tile.layout for tile in tiles})),
            stored=sum(tile.stored for tile in tiles),
            absent=sum(tile.absent for tile in tiles),
            stored_area=sum(tile.stored_area for tile in tiles),
            sample=heapq.nsmallest(SAMPLED_FILES, (number for tile in tiles for number in tile.sample)),
        )


def sample_of(files: Iterable[Stored]) -> list[int]:
    return heapq.nsmallest(SAMPLED_FILES, (zlib.crc32(f"{file.key} {file.version}".encode()) for file in files))
