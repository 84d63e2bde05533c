"""A store on a local or mounted disk."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from stat import S_ISDIR

from segeval_dist.errors import InputError, RunError
from segeval_dist.layers.stores.stamps import stamp_of
from segeval_dist.layers.stores.store import Dated, Span, Store, Stored
from segeval_dist.whole_files import write_whole


@dataclass(frozen=True)
class LocalStore(Store):
    for_reuse: bool = field(default=False, compare=False)  # whether checkpoints will be keyed by its files' stamps

    def listing(self) -> list[Stored]:
        try:
            return sorted(self._walk(self.root, ""))
        except OSError as error:
            raise _unreadable(error) from None

    def children(self) -> list[str]:
        try:
            return sorted(os.listdir(f"{self.root}/"))  # noqa: PTH208  (only names are wanted)
        except FileNotFoundError, NotADirectoryError:
            return []
        except OSError as error:
            raise _unreadable(error) from None

    def find(self, key: str) -> Stored | None:
        try:
            status = Path(f"{self.root}/{key}").stat()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise _unreadable(error) from None
        return None if S_ISDIR(status.st_mode) else self._stored(key, status)

    def confirm(self, *files: Stored) -> None:
        """For files that a library reads by their paths."""
        store = replace(self, for_reuse=False)
        for file in files:
            if (found := store.find(file.key)) is None or found.version != file.version:
                raise self.changed(file.key)

    def key_of(self, path: str) -> str:
        """For a path that a library gives. One on another of Windows's drives has no key, and gives ""."""
        try:
            return os.path.relpath(path, f"{self.root}/").replace(os.sep, "/")
        except ValueError:
            return ""

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self._document, keys))

    def _document(self, key: str) -> bytes | None:
        try:
            return Path(f"{self.root}/{key}").read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise _unreadable(error) from None

    def request(self, span: Span, stack: ExitStack) -> Callable[[], bytes]:
        return partial(self._read, span)

    def create(self) -> None:
        try:
            Path(self.root).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.root}: cannot write here ({error.strerror}). Choose another folder.") from None

    def write(self, contents: Mapping[str, bytes]) -> None:
        if not Path(self.root).is_dir():
            raise InputError(f"{self.root}: a worker has no such folder. Use one that all can reach, or S3.")
        for key, content in contents.items():
            try:
                Path(self.root, key).parent.mkdir(exist_ok=True)
                write_whole(Path(self.root, key), content)
            except OSError as error:
                raise InputError(f"{self.root}: cannot write here ({error.strerror}). Choose another folder.") from None

    def touch(self, keys: Sequence[str]) -> None:
        for key in keys:
            with suppress(OSError):
                os.utime(f"{self.root}/{key}")

    def dated(self) -> list[Dated]:
        files = []
        for folder, _, names in os.walk(self.root):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    files.append(Dated(path.relative_to(self.root).as_posix(), status.st_size, status.st_mtime))
        return files

    def remove(self, keys: Sequence[str]) -> None:
        try:
            for key in keys:
                Path(self.root, key).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{error.filename}: it cannot be removed ({error.strerror}). Check its owner.") from None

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

    def _walk(self, folder: str, prefix: str) -> Iterator[Stored]:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self._walk(entry.path, f"{prefix}{entry.name}/")
                else:
                    # Not `entry.stat()`: on Windows that has no inode, and the size and times of an earlier moment.
                    yield self._stored(prefix + entry.name, os.stat(entry.path))  # noqa: PTH116  (Path is slow per chunk)

    def _stored(self, key: str, status: os.stat_result) -> Stored:
        return Stored(key, status.st_size, _version(status), stamp_of(f"{self.root}/{key}", status, self.for_reuse))


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"


def _unreadable(error: OSError) -> InputError:
    return InputError(f"{error.filename}: {error.strerror}. Check that it exists and that you may read it.")
