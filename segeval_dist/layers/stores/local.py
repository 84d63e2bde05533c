"""A store on a local or mounted disk."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from stat import S_ISDIR

from segeval_dist.errors import InputError, RunError
from segeval_dist.layers.stores.store import Span, Store, Stored


class LocalStore(Store):
    def listing(self) -> list[Stored]:
        try:
            return list(_walk(self.root, ""))
        except OSError as error:
            raise _unreadable(error) from None

    def children(self) -> list[str]:
        try:
            return sorted(os.listdir(f"{self.root}/"))  # noqa: PTH208  (only names are wanted)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise _unreadable(error) from None

    def find(self, key: str) -> Stored | None:
        try:
            status = Path(f"{self.root}/{key}").stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(error) from None
        return None if S_ISDIR(status.st_mode) else Stored(key, status.st_size, _version(status))

    def confirm(self, *files: Stored) -> None:
        """For files that a library reads by their paths."""
        for file in files:
            if self.find(file.key) != file:
                raise self.changed(file.key)

    def document(self, key: str) -> bytes | None:
        try:
            return Path(f"{self.root}/{key}").read_bytes()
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
