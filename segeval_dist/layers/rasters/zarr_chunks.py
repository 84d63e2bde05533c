"""The chunks of a Zarr array, fetched from files or shards as they stood when the store was listed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.rasters.raster import refuse_large_chunk
from segeval_dist.layers.rasters.zarr_codecs import Decoder, v2_decoder, v3_decoder
from segeval_dist.layers.stores.store import Span, Store, Stored
from segeval_dist.values import Json

Index = tuple[int, ...]
Contents = dict[Index, Callable[[], bytes]]

_ABSENT = 2**64 - 1
# Chunks of one shard that lie closer than this are fetched in one request.
_GAP_BYTES = 1 << 16


class Sharding(NamedTuple):
    chunks: Index  # along each axis of a shard
    index_decoder: Decoder
    index_size: int
    index_first: bool

    def index_span(self, shard: Stored) -> Span:
        start = 0 if self.index_first else shard.size - self.index_size
        return Span(shard, start, start + self.index_size)


@dataclass(frozen=True)
class Chunks:
    store: Store
    decoder: Decoder
    sharding: Sharding | None
    files: dict[Index, Stored]
    naming: tuple[str, str, int]  # of the files: their prefix, their separator and the number of axes

    @classmethod
    def open(cls, store: Store, metadata: Json, dtype: np.dtype[Any]) -> Self:
        if metadata["zarr_format"] == 2:
            decoder, sharding = v2_decoder(metadata, dtype), None
            prefix, separator = "", metadata.get("dimension_separator") or "."
        else:
            decoder, sharding = _v3_layout(metadata, dtype)
            keys = metadata["chunk_key_encoding"]
            default = keys["name"] == "default"
            separator = keys.get("configuration", {}).get("separator", "/" if default else ".")
            prefix = f"c{separator}" if default else ""
        if not all(decoder.shape) or (sharding and not all(sharding.chunks)):
            raise ValueError("its chunks are empty")
        refuse_large_chunk(store.root, max(decoder.size, sharding.index_size if sharding else 0))
        naming = prefix, separator, len(decoder.shape)
        return cls(store, decoder, sharding, _index_files(store, *naming), naming)

    def confirm(self) -> None:
        then, now = self.files.values(), _index_files(self.store, *self.naming).values()
        if changed := {(file.key, file.version) for file in then} ^ {(file.key, file.version) for file in now}:
            raise self.store.changed(min(changed)[0])

    def written(self) -> Array:
        """The index of each chunk that is stored, as a row. For shards, that takes reading their indexes."""
        axes = len(self.decoder.shape)
        if self.sharding is None:
            return np.array(list(self.files), np.int64).reshape(-1, axes)
        files = {at: file for at, file in self.files.items() if file.size >= self.sharding.index_size}
        contents = self.store.read([self.sharding.index_span(file) for file in files.values()])
        found = [np.empty((0, axes), np.int64)]
        for at, content in zip(files, contents, strict=True):
            # A damaged shard is reported if it is read, which a map's need not be.
            with suppress(ValueError, RuntimeError):
                sizes = self.sharding.index_decoder.decode(content, False)[..., 1]
                found.append(np.argwhere(sizes != _ABSENT) + np.multiply(at, self.sharding.chunks))
        return np.concatenate(found)

    def file_of(self, chunk: Index) -> Index:
        if self.sharding is None:
            return chunk
        return tuple(at // count for at, count in zip(chunk, self.sharding.chunks, strict=True))

    def files_in(self, ranges: Sequence[range]) -> dict[Index, Stored]:
        """The files that hold the chunks in these ranges, one for each axis."""
        first, last = (self.file_of(tuple(axis[end] for axis in ranges)) for end in (0, -1))
        wanted = product(*(range(low, high + 1) for low, high in zip(first, last, strict=True)))
        return {file: self.files[file] for file in wanted if file in self.files}

    def request(self, wanted: Iterable[Index], stack: ExitStack) -> Callable[[], Contents]:
        """Returns at once. Its answer has those chunks that were written."""
        files = {chunk: file for chunk in wanted if (file := self.files.get(self.file_of(chunk)))}
        if self.sharding is not None and files:
            return self.store.soon(partial(self._request_in_shards, files, self.sharding, stack))
        contents = {chunk: self.store.request(self._fitting(Span.whole(file)), stack) for chunk, file in files.items()}
        return lambda: contents

    def _request_in_shards(self, files: dict[Index, Stored], sharding: Sharding, stack: ExitStack) -> Contents:
        by_file, contents = defaultdict(list), Contents()
        for chunk, file in files.items():
            by_file[file].append(chunk)
        spans = dict(self._locate_in_shards(by_file, sharding))
        for span, chunks in _coalesce(spans):
            answer = cache(self.store.request(span, stack))
            contents |= {chunk: partial(_part_of, answer, span, spans[chunk]) for chunk in chunks}
        return contents

    def decode(self, chunk: Index, content: bytes, reuse_buffer: bool) -> Array:
        try:
            return self.decoder.decode(content, reuse_buffer)
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own kinds
            raise self._damaged(self.files[self.file_of(chunk)], error) from None

    def _locate_in_shards(self, by_file: dict[Stored, list[Index]], sharding: Sharding) -> Iterator[tuple[Index, Span]]:
        spans = []
        for file in by_file:
            if file.size < sharding.index_size:
                raise self._damaged(file, f"it has only {file.size} bytes")
            spans.append(sharding.index_span(file))
        for (file, chunks), content in zip(by_file.items(), self.store.read(spans), strict=True):
            try:
                index = sharding.index_decoder.decode(content, False)
            except (ValueError, RuntimeError) as error:
                raise self._damaged(file, error) from None
            for chunk in chunks:
                inner = tuple(at % count for at, count in zip(chunk, sharding.chunks, strict=True))
                start, size = index[inner].tolist()
                if start == size == _ABSENT:
                    continue
                if not size or start + size > file.size:
                    raise self._damaged(file, "its index points outside it")
                yield chunk, self._fitting(Span(file, start, start + size))

    def _fitting(self, span: Span) -> Span:
        if span.stop - span.start > self.decoder.most_stored:
            raise self._damaged(span.file, f"it has {span.stop - span.start:,} bytes for {self.decoder.size:,}")
        return span

    def _damaged(self, file: Stored, cause: object) -> InputError:
        return InputError(
            f"{self.store.root}/{file.key}: this chunk is torn or damaged ({cause}). "
            "Write the layer again, or restore it from a copy."
        )


def _v3_layout(metadata: Json, dtype: np.dtype[Any]) -> tuple[Decoder, Sharding | None]:
    codecs, outer = metadata["codecs"], tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
    if [codec["name"] for codec in codecs] != ["sharding_indexed"]:
        return v3_decoder(metadata, codecs, outer, dtype), None
    settings = codecs[0]["configuration"]
    inner = tuple(settings["chunk_shape"])
    counts = tuple(whole // part for whole, part in zip(outer, inner, strict=True))
    index_codecs = settings["index_codecs"]
    sharding = Sharding(
        chunks=counts,
        index_decoder=v3_decoder(metadata, index_codecs, (*counts, 2), np.dtype(np.uint64)),
        index_size=16 * prod(counts) + 4 * sum(codec["name"] == "crc32c" for codec in index_codecs),
        index_first=settings.get("index_location") == "start",
    )
    return v3_decoder(metadata, settings["codecs"], inner, dtype), sharding


def _index_files(store: Store, prefix: str, separator: str, axes: int) -> dict[Index, Stored]:
    pattern = re.compile(re.escape(prefix) + re.escape(separator).join([r"(\d+)"] * axes))
    listing = store.listing()
    if not any(file.key in ("zarr.json", ".zarray") for file in listing):
        raise store.changed("zarr.json")
    files = {tuple(map(int, key.groups())): file for file in listing if (key := pattern.fullmatch(file.key))}
    if not files and (stray := next((f for f in listing if re.fullmatch(r"(c[./])?[\d./]+", f.key)), None)):
        raise InputError(
            f"{store.root}: its chunks have names such as '{stray.key}', but its metadata asks for "
            f"'{prefix}{separator.join('0' * axes)}'. Correct the separator in the metadata."
        )
    return files


def _part_of(answer: Callable[[], bytes], whole: Span, part: Span) -> bytes:
    return answer()[part.start - whole.start : part.stop - whole.start]


def _coalesce(spans: dict[Index, Span]) -> list[tuple[Span, list[Index]]]:
    requests: list[tuple[Span, list[Index]]] = []
    for chunk, span in sorted(spans.items(), key=lambda item: item[1]):
        last, chunks = requests[-1] if requests else (None, [])
        if last and last.file == span.file and span.start - last.stop < _GAP_BYTES:
            chunks.append(chunk)
            requests[-1] = last._replace(stop=max(last.stop, span.stop)), chunks
        else:
            requests.append((span, [chunk]))
    return requests
