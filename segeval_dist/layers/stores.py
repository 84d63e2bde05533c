"""Folders of files, local or on S3, read only as they were when listed."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from segeval_dist.errors import InputError, RunError


class Stored(NamedTuple):
    key: str
    size: int
    version: str


class Span(NamedTuple):
    file: Stored
    start: int
    stop: int

    @classmethod
    def whole(cls, file: Stored) -> "Span":
        return cls(file, 0, file.size)


@dataclass(frozen=True)
class Store(ABC):
    root: str

    @abstractmethod
    def listing(self) -> list[Stored]:
        """Every file below the root, at this moment."""

    @abstractmethod
    def document(self, key: str) -> bytes | None:
        """A small file, or None if there is no such file."""

    @abstractmethod
    def read(self, spans: Sequence[Span]) -> list[bytes]:
        """Fails if a file is no longer the one that was listed."""

    def changed(self, key: str) -> RunError:
        return RunError(
            f"{self.root}/{key} was deleted or rewritten during the run, or a worker cannot see it. "
            "Run again once the layer is written, with workers that reach the same path."
        )


class LocalStore(Store):
    def listing(self) -> list[Stored]:
        try:
            return list(_walk(self.root, ""))
        except OSError as error:
            raise _unreadable(error) from None

    def document(self, key: str) -> bytes | None:
        try:
            return Path(self.root, key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(error) from None

    def read(self, spans: Sequence[Span]) -> list[bytes]:
        return [self._read(span) for span in spans]

    def _read(self, span: Span) -> bytes:
        try:
            with open(f"{self.root}/{span.file.key}", "rb") as file:  # noqa: PTH123  (Path is slow per chunk)
                file.seek(span.start)
                content = file.read(span.stop - span.start)
                version = _version(os.fstat(file.fileno()))
        except FileNotFoundError:
            raise self.changed(span.file.key) from None
        except PermissionError as error:
            raise _unreadable(error) from None
        except OSError as error:
            raise RunError(f"{self.root}/{span.file.key}: {error.strerror}. Check the disk.") from None
        if version != span.file.version:
            raise self.changed(span.file.key)
        return content


def _walk(folder: str, prefix: str) -> Iterator[Stored]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            else:
                status = entry.stat()
                yield Stored(prefix + entry.name, status.st_size, _version(status))


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"


def _unreadable(error: OSError) -> InputError:
    return InputError(f"{error.filename}: {error.strerror}. Check that it exists and that you may read it.")
