"""The folder of maps, in which people keep their own files too. A run replaces only what an earlier one wrote."""

import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from segeval_dist.errors import InputError, RunError
from segeval_dist.result.files import write_files

PLACES = "places.gpkg"
# Each file that was written, with its digest if people may edit it.
RECORD = ".written.json"
# A draft this old was left by a killed run.
DRAFT_SECONDS = 7 * 86400


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields where to write. All is made before the first file is put in place."""
    draft = folder / f".draft-{uuid.uuid4().hex}"
    try:
        for old in folder.glob(".draft-*"):
            if time.time() - old.stat().st_mtime > DRAFT_SECONDS:
                shutil.rmtree(old)
        yield draft
        _put_in_place(draft, folder)
    except OSError as error:
        raise RunError(f"{folder}: the maps could not be written ({error.strerror}).") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _put_in_place(draft: Path, folder: Path) -> None:
    earlier = json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}
    present, made = _files(folder), _files(draft)
    ours = {name for name, path in present.items() if name in earlier and _is_untouched(path, earlier[name])}
    if PLACES in made:
        names = (PLACES if number == 1 else f"places-{number}.gpkg" for number in count(1))
        made[next(name for name in names if name in ours or name not in present)] = made.pop(PLACES)
    for name in made.keys() & present.keys() - ours:
        raise InputError(f"{folder / name}: the maps would overwrite this file. Move it, or choose another --out.")
    written = {name: _digest(path) if path.suffix == ".gpkg" else None for name, path in made.items()}
    write_files(folder, {RECORD: json.dumps({name: earlier[name] for name in ours} | written)})
    for name in ours:
        # With what a GIS has worked out about it.
        for ending in ("", ".aux.xml", ".ovr"):
            (folder / (name + ending)).unlink(missing_ok=True)
    for emptied in sorted({parent for name in ours for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / emptied).rmdir()
    for name, path in made.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(folder / name)
    write_files(folder, {RECORD: json.dumps(written)})


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def _is_untouched(path: Path, digest: str | None) -> bool:
    # A GIS that has a GeoPackage open keeps its edits in a journal beside it.
    return digest is None or (digest == _digest(path) and not Path(f"{path}-wal").exists())


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
