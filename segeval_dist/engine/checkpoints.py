"""A folder of finished tallies, local or on S3. A file's name is the digest of all that its content depends on."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from numcodecs import Zstd

from segeval_dist.errors import InputError, SegevalError
from segeval_dist.layers.stores.store import Dated, Store
from segeval_dist.packing import digest, is_record, pack, type_name, unpack
from segeval_dist.whole_files import checked_body, with_checksum

_NOTICE = "segeval-checkpoints.txt"
# Only these are ever removed, whatever else the folder holds. The longer name is that of a write in progress.
_OWN_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{64}\.tally(?P<draft>\.[0-9a-f]{32})?")
_DRAFT_SECONDS = 3600
_RECORD_HOMES = ("segeval_dist.measures", "segeval_dist.blocks", "segeval_dist.window", "segeval_dist.campaign.rules")


def _source_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return digest([file.read_text(encoding="utf-8") for file in files])


# Of the source itself, as an installation from a clone changes without a new version number. It is taken on import,
# since a worker outlives an upgrade of its files.
CODE_VERSION = _source_digest()


class Pruned(NamedTuple):
    removed: int
    removed_bytes: int
    kept: int
    kept_bytes: int


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    code: str  # the client's `CODE_VERSION`
    libraries: tuple[str, ...]  # the versions of those that compute or place pixels

    @classmethod
    def at(cls, store: Store) -> Self:
        from importlib.metadata import version

        return cls(store, CODE_VERSION, tuple(map(version, ("numpy", "numba", "rasterio", "pyproj"))))

    def prepare(self) -> None:
        """Find out before the run, not during it, whether they can be written."""
        try:
            self.store.create()
            # Once it has worked, a full disk must not stop the run that would prune it.
            if self.store.document(_NOTICE) is None:
                self.store.write({_NOTICE: b"segeval keeps tallies here for reuse. Removing them costs only time.\n"})
        except InputError as error:
            raise InputError(f"Checkpoints cannot be kept. {error}") from None

    def key(self, *dependencies: Any) -> str:
        return digest([self.code, self.libraries, *dependencies])

    def load(self, keys: Iterable[str]) -> dict[str, Any]:
        """Those that are there and whole."""
        names = {key: _name(key) for key in keys}
        try:
            contents = self.store.documents(list(names.values()))
        except SegevalError:
            return {}
        found = {
            key: unpack(Zstd().decode(body), records())
            for key, content in zip(names, contents, strict=True)
            if content and (body := checked_body(key, content))
        }
        self.store.touch([names[key] for key in found])
        return found

    def save(self, values: Mapping[str, Any]) -> str:
        """Why they could not be saved, if so. That costs a later run time, but does not fail this one."""
        bodies = {key: bytes(Zstd(1).encode(pack(value))) for key, value in values.items()}
        try:
            self.store.write({_name(key): with_checksum(key, body) for key, body in bodies.items()})
        except SegevalError as error:
            return str(error)
        return ""

    def prune(self, most_bytes: int, most_seconds: float = float("inf")) -> Pruned:
        """Keep the most recently used that fit."""
        now, total, kept, removed = time.time(), 0, list[Dated](), list[Dated]()
        for file in sorted(self.store.dated(), key=lambda file: -file.time):
            if not (own := _OWN_FILE.fullmatch(file.key)):
                continue
            if own["draft"]:
                removed += [file] * (now - file.time > _DRAFT_SECONDS)
                continue
            total += file.size
            (kept if total <= most_bytes and now - file.time <= most_seconds else removed).append(file)
        self.store.remove([file.key for file in removed])
        return Pruned(len(removed), sum(file.size for file in removed), len(kept), sum(file.size for file in kept))


def remembered[Value](checkpoints: Checkpoints | None, dependencies: Any, compute: Callable[[], Value]) -> Value:
    if checkpoints is None:
        return compute()
    key = checkpoints.key(dependencies)
    if not (found := checkpoints.load([key])):
        checkpoints.save(found := {key: compute()})
    value: Value = found[key]
    return value


@cache
def records() -> dict[str, type]:
    """The types that tallies are made of. Making one only sets its fields."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_RECORD_HOMES)]
    kinds = (kind for module in modules for kind in vars(module).values() if is_record(kind))
    return {type_name(kind): kind for kind in kinds if kind.__module__.startswith(_RECORD_HOMES)}


def _name(key: str) -> str:
    return f"{key[:2]}/{key}.tally"
