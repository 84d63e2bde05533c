"""Temporary copies of a store's files, for libraries that can read only from a disk."""

import shutil
import tempfile
import threading
import weakref
from functools import lru_cache
from pathlib import Path

from segeval_dist.errors import RunError
from segeval_dist.layers.stores.store import Store, Stored, StoredFile

COPIED_AT_ONCE = 16 << 20


class Copies:
    """A temporary folder with each file under its key. It is removed once nothing refers to this object."""

    def __init__(self, store: Store, files: tuple[Stored, ...]) -> None:
        self._store, self._waiting, self._lock = store, list(files), threading.Lock()
        self._folder = Path(tempfile.mkdtemp(prefix="segeval-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def path_of(self, key: str) -> Path:
        """The first call makes the copies."""
        with self._lock:
            while self._waiting:
                self._copy(self._waiting[-1])
                self._waiting.pop()
        return self._path(key)

    def _path(self, key: str) -> Path:
        # pyogrio takes a "!" for the end of an archive's name.
        return self._folder / key.replace("!", "_")

    def _copy(self, file: Stored) -> None:
        path = self._path(file.key)
        if not path.resolve().is_relative_to(self._folder.resolve()):
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(StoredFile(self._store, file), copy, min(COPIED_AT_ONCE, file.size + 1))
        except OSError as error:
            raise RunError(
                f"{self._store.path_of(file)} could not be copied to {self._folder} ({error.strerror}). Make room "
                "there, or name another folder in TMPDIR."
            ) from None


@lru_cache(maxsize=16)
def kept_copies(store: Store, files: tuple[Stored, ...]) -> Copies:
    """For a raster, which one process opens again for each patch."""
    return Copies(store, files)
