"""The files inside a zip archive, as a store that can only be read."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NoReturn, Self

from segeval_dist.errors import InputError
from segeval_dist.layers.stores.store import Span, Store, Stored, StoredFile

# Each member starts with a header of this size, which ends with the lengths of the two fields that follow it.
_HEADER_BYTES = 30
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError, OSError, ValueError)


@dataclass(frozen=True)
class ArchiveStore(Store):
    """Its root is the archive's own path, followed by any folder inside it."""

    holder: Store
    archive: Stored

    @classmethod
    def of(cls, holder: Store, archive: Stored) -> Self:
        return cls(holder.path_of(archive), holder, archive)

    def listing(self) -> list[Stored]:
        folder = self._member_name("")
        members = [member for name, member in self._zip.NameToInfo.items() if name.startswith(folder)]
        return sorted(_stored(member.filename[len(folder) :], member) for member in members if not member.is_dir())

    def children(self) -> list[str]:
        return sorted({file.key.partition("/")[0] for file in self.listing()})

    def find(self, key: str) -> Stored | None:
        member = self._zip.NameToInfo.get(self._member_name(key))
        return None if member is None else _stored(key, member)

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        files = map(self.find, keys)
        return [None if file is None else self._read(Span.whole(file)) for file in files]

    def request(self, span: Span, stack: ExitStack) -> Callable[[], bytes]:
        return self.holder.soon(partial(self._read, span))

    def start_of(self, file: Stored) -> int | None:
        """Where a member's bytes start in the archive, or None if they are compressed."""
        member = self._member(file)
        if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
            return None
        after_header = member.header_offset + _HEADER_BYTES
        (lengths,) = self.holder.read([Span(self.archive, after_header - 4, after_header)])
        if len(lengths) < 4:
            raise _damaged(self.root, "it is cut short")
        return after_header + int(sum(struct.unpack("<HH", lengths)))

    def open(self, file: Stored) -> io.BufferedIOBase:
        """A member as a stream, which is decompressed only as far as it is read."""
        return self._zip.open(self._member(file))  # type: ignore[return-value]

    def _read(self, span: Span) -> bytes:
        name, start = self.path_of(span.file), self.start_of(span.file)
        if start is None:
            try:
                with self.open(span.file) as stream:
                    stream.seek(span.start)
                    return stream.read(span.stop - span.start)
            except _ZIP_ERRORS as error:
                raise _damaged(name, error) from None
        if span.stop == span.start:
            return b""
        (content,) = self.holder.read([Span(self.archive, start + span.start, start + span.stop)])
        if span == Span.whole(span.file) and zlib.crc32(content) != self._member(span.file).CRC:
            raise _damaged(name, "its checksum is wrong")
        return content

    @property
    def _zip(self) -> zipfile.ZipFile:
        return _open_archive(self.holder, self.archive)

    def _member(self, file: Stored) -> zipfile.ZipInfo:
        return self._zip.getinfo(self._member_name(file.key))

    def _member_name(self, key: str) -> str:
        return f"{self.root}/{key}".removeprefix(f"{self.holder.path_of(self.archive)}/")

    def _refuse_writing(self) -> NoReturn:
        raise InputError(f"{self.root}: an archive can only be read. Choose a folder.")

    def create(self) -> None:
        self._refuse_writing()

    def write(self, contents: Mapping[str, bytes]) -> None:
        self._refuse_writing()

    def touch(self, keys: Sequence[str]) -> None:
        self._refuse_writing()

    def dated(self) -> NoReturn:
        self._refuse_writing()

    def remove(self, keys: Sequence[str]) -> None:
        self._refuse_writing()


@lru_cache(maxsize=16)
def _open_archive(holder: Store, archive: Stored) -> zipfile.ZipFile:
    """Each process reads an archive's table of contents once. It holds no file open."""
    try:
        return zipfile.ZipFile(io.BufferedReader(StoredFile(holder, archive), 1 << 16))
    except _ZIP_ERRORS as error:
        raise _damaged(holder.path_of(archive), error) from None


def _stored(key: str, member: zipfile.ZipInfo) -> Stored:
    return Stored(key, member.file_size, str(member.CRC))


def _damaged(name: str, cause: object) -> InputError:
    return InputError(f"{name}: it cannot be unzipped ({cause}). Zip it again, or restore it from a copy.")
