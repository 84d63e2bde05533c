"""From a Zarr chunk's bytes to its pixels.

The common codecs are called straight from numcodecs, into a reused buffer, which is several times faster
than zarr-python's own pipeline. That pipeline serves for all the others.
"""

import gzip
import io
import json
import struct
import zlib
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numcodecs
import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.raster import scratch
from segeval_dist.values import Json

_BYTE = np.dtype(np.uint8)
_PLAIN_CODECS = {
    "zstd": {"id": "zstd"},
    "blosc": {"id": "blosc"},
    "gzip": {"id": "gzip"},
    "crc32c": {"id": "crc32c"},
}


@dataclass(frozen=True)
class Decoder:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @cached_property
    def size(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def most_stored(self) -> int:
        return _most_bytes(self.size)

    def decode(self, content: bytes, reuse_buffer: bool) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class DirectDecoder(Decoder):
    steps: tuple[Json, ...]  # numcodecs settings, in the order of decoding
    order: tuple[int, ...]  # the axes as they are stored, slowest first

    @cached_property
    def _codecs(self) -> list[Any]:
        return [numcodecs.get_codec(step) for step in self.steps]

    @cached_property
    def _stored_shape(self) -> list[int]:
        return [self.shape[axis] for axis in self.order]

    @cached_property
    def _axes(self) -> list[int]:
        return [self.order.index(axis) for axis in range(len(self.order))]

    def decode(self, content: Any, reuse_buffer: bool) -> Array:
        size = self.size
        for codec in self._codecs:
            content = _decode(codec, content, size, codec is self._codecs[-1], reuse_buffer)
        flat = np.frombuffer(content, np.uint8)
        if flat.size != size:
            raise ValueError(f"it holds {flat.size} bytes instead of {size}")
        return flat.view(self.dtype).reshape(self._stored_shape).transpose(self._axes)


@dataclass(frozen=True)
class GeneralDecoder(Decoder):
    metadata: Json  # of the array; the chunk is decoded as the only one of a small array like it

    def decode(self, content: bytes, reuse_buffer: bool) -> Array:
        import zarr
        from zarr.buffer.cpu import Buffer

        grid = {"name": "regular", "configuration": {"chunk_shape": self.shape}}
        metadata = self.metadata | {
            "shape": self.shape,
            "chunk_grid": grid,
            "chunk_key_encoding": {"name": "v2"},
        }
        if not content:
            raise ValueError("it is empty")
        files = {"zarr.json": json.dumps(metadata).encode(), ".".join("0" * len(self.shape)): content}
        store = zarr.storage.MemoryStore({key: Buffer.from_bytes(value) for key, value in files.items()})
        return np.asarray(zarr.open_array(store, mode="r", zarr_format=3)[...])


def v2_decoder(metadata: Json, dtype: np.dtype[Any]) -> Decoder:
    steps = [step for step in (metadata.get("compressor"), *reversed(metadata.get("filters") or [])) if step]
    if any(step["id"] == "pickle" for step in steps):
        raise ValueError("its chunks are pickles, which can run code when read")
    axes = range(len(metadata["chunks"]))
    order = reversed(axes) if metadata["order"] == "F" else axes
    return DirectDecoder(tuple(metadata["chunks"]), dtype, tuple(steps), tuple(order))


def v3_decoder(metadata: Json, codecs: list[Json], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Decoder:
    steps: list[Json] = []
    order = tuple(range(len(shape)))
    stored_type = dtype
    for codec in codecs:
        name, settings = codec["name"], codec.get("configuration", {})
        if name == "transpose":
            order = tuple(order[axis] for axis in settings["order"])
        elif name == "bytes":
            stored_type = dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
        elif name in _PLAIN_CODECS:
            steps.insert(0, _PLAIN_CODECS[name])
        else:
            return GeneralDecoder(shape, dtype, metadata | {"codecs": codecs})
    return DirectDecoder(shape, stored_type, tuple(steps), order)


def _most_bytes(size: int) -> int:
    """At any step of decoding. A filter may hold each value in a wider type."""
    return 9 * size + (1 << 16)


def _decode(codec: Any, content: Any, size: int, is_last: bool, reuse_buffer: bool) -> Any:
    """A small file can decode to terabytes, so the usual codecs are held to the chunk's size."""
    name, most = codec.codec_id, size if is_last else _most_bytes(size)
    if name == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(most + 1)
    if name == "zlib":
        decoded = (stream := zlib.decompressobj()).decompress(content, most + 1)
        if not stream.eof:
            raise ValueError("it does not end where it should")
        return decoded
    declared = _declared_size(name, content)
    if declared is not None and declared > most:
        raise ValueError(f"it holds {declared} bytes instead of {size}")
    if name == "zstd" and is_last and declared is not None and declared < size:
        # Only the first frame has declared its size. This fails if they hold too much together.
        codec.decode(content, np.empty(size, _BYTE))
    # numcodecs fills part of a buffer without a word, unless the size was not declared.
    if not is_last or (declared != size and (name, declared) != ("zstd", None)):
        return codec.decode(content)
    return codec.decode(content, scratch("chunk", (size,), _BYTE) if reuse_buffer else np.empty(size, _BYTE))


def _declared_size(codec: str, content: Any) -> int | None:
    """The decoded size that a zstd or Blosc header states."""
    if codec not in ("zstd", "blosc"):
        return None
    header = bytes(content[:18])
    if codec == "blosc":
        size, _, stored_size = struct.unpack_from("<III", header, 4)
        # Blosc trusts its header, and would read past the end of a torn chunk.
        if stored_size > len(content):
            raise ValueError(f"it has {len(content)} bytes instead of {stored_size}")
        return int(size)
    if len(header) < 5:
        return None
    flags = header[4]
    single_segment = flags >> 5 & 1
    start = 6 - single_segment + (0, 1, 2, 4)[flags & 3]
    length = (single_segment, 2, 4, 8)[flags >> 6]
    return int.from_bytes(header[start : start + length], "little") + 256 * (length == 2) if length else None
