"""Folders of files, local or on S3, read only as they were when listed."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

from segeval_dist.errors import RunError

# A large file of one of these formats is another layer, whatever its name.
_NEVER_SIDE_FILES = (".tif", ".tiff", ".png", ".nc", ".gpkg", ".zip", ".npy", ".npz")


class Stored(NamedTuple):
    key: str
    size: int
    version: str
    # Tells apart files of one version, as a disk's times can be set back. Copies differ in it, so reads ignore it.
    stamp: str = ""


class Dated(NamedTuple):
    key: str
    size: int
    time: float  # when it was last written or touched


class Span(NamedTuple):
    file: Stored
    start: int
    stop: int

    @classmethod
    def whole(cls, file: Stored) -> Span:
        return cls(file, 0, file.size)


@dataclass(frozen=True)
class Store(ABC):
    root: str
    # Whether a request is mostly waiting, so that it pays to make several at once, and early.
    is_remote: ClassVar[bool] = False

    @abstractmethod
    def listing(self) -> list[Stored]:
        """Every file below the root, at this moment."""

    @abstractmethod
    def children(self) -> list[str]:
        """The names of the files and folders in the root; none if there is no such folder."""

    @abstractmethod
    def find(self, key: str) -> Stored | None:
        """A file as it is at this moment, or None if there is no such file."""

    @abstractmethod
    def request(self, span: Span, stack: ExitStack) -> Callable[[], bytes]:
        """Returns at once. Its answer fails if the file is no longer as listed, and is dropped with the stack."""

    def read(self, spans: Sequence[Span]) -> list[bytes]:
        with ExitStack() as stack:
            return [answer() for answer in [self.request(span, stack) for span in spans]]

    def soon[Answer](self, work: Callable[[], Answer]) -> Callable[[], Answer]:
        """For work that waits on this store. A remote one starts it now, and a local one when it is asked for."""
        return cache(work)

    @abstractmethod
    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        """Small files, with None where there is no such file."""

    def document(self, key: str) -> bytes | None:
        return self.documents([key])[0]

    @abstractmethod
    def create(self) -> None:
        """Make the root, where folders must be made."""

    @abstractmethod
    def write(self, contents: Mapping[str, bytes]) -> None:
        """Each file appears whole or not at all. The root must exist."""

    @abstractmethod
    def touch(self, keys: Sequence[str]) -> None:
        """Mark files as used now, where that is cheap."""

    @abstractmethod
    def dated(self) -> list[Dated]:
        """Every file below the root, while others may come and go."""

    @abstractmethod
    def remove(self, keys: Sequence[str]) -> None: ...

    def path_of(self, file: Stored) -> str:
        return f"{self.root}/{file.key}"

    def files_starting(self, start: str) -> list[Stored]:
        """The files in the root itself whose names start so."""
        found = (self.find(name) for name in self.children() if name.startswith(start))
        return [file for file in found if file is not None]

    def with_side_files(self, file: Stored) -> tuple[Stored, ...]:
        """A file and those that differ from it only in their ending, such as a shapefile's table."""
        stem = file.key.rpartition(".")[0]
        others = (other for other in self.files_starting(f"{stem}." if stem else file.key) if other.key != file.key)
        return file, *(other for other in others if not other.key.lower().endswith(_NEVER_SIDE_FILES))

    def below(self, key: str) -> Self:
        return replace(self, root=f"{self.root}/{key}")

    def split(self) -> tuple[Self, str]:
        """The folder above, and the root's name in it."""
        folder, _, name = self.root.rpartition("/")
        return replace(self, root=folder), name

    def changed(self, key: str) -> RunError:
        return RunError(
            f"{self.root}/{key} was deleted or rewritten during the run, or a worker cannot see it. "
            "Run again once the layer is written, with workers that reach the same path."
        )


class StoredFile(io.RawIOBase):
    """One file of a store, for a library that wants to seek and read."""

    def __init__(self, store: Store, file: Stored) -> None:
        self._store, self._file, self._position = store, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._file.size - self._position), 0)
        if count:
            buffer[:count] = self._store.read([Span(self._file, self._position, self._position + count)])[0]
        self._position += count
        return count
