"""Writes one run's outputs in place of the last run's."""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

lazy from filelock import FileLock

from segeval_dist.errors import InputError, RunError, SegevalError
from segeval_dist.result.exhibits import Exhibits
from segeval_dist.result.files import check_writable, write_files
from segeval_dist.result.outputs.ownership import (
    MAPS,
    RECORD,
    RESULT_FILES,
    STATE,
    Record,
    file_digest,
    keep_record,
    own_files,
    refuse_foreign,
)
from segeval_dist.result.outputs.swap import swap
from segeval_dist.result.schema import result_schema
from segeval_dist.result.tables import table_files
from segeval_dist.values import Json
lazy from segeval_dist.result.report.pages import report_file

PLACES = "places.gpkg"
# What a GIS works out about a map, and would go on showing for the next one.
_GIS_ENDINGS = (".aux.xml", ".ovr")
_DRAFT_OF_0_2_0 = re.compile(rf"\.(draft-|({'|'.join(map(re.escape, RESULT_FILES))})\.)[0-9a-f]{{32}}")

DrawMaps = Callable[[Path], None]


def check_folder(folder: Path) -> None:
    """Find out before a long run, not after it, that its result could not be written. Nothing is created."""
    check_writable(folder)
    turn = FileLock(folder / STATE / "lock", timeout=0) if (folder / STATE).is_dir() else nullcontext()
    # While another run is writing there, the lock times out, and the check is left until this run's turn.
    with suppress(OSError), turn:
        refuse_foreign(folder, RESULT_FILES, own_files(folder, RESULT_FILES))


def write_result(
    folder: Path, document: Json, exhibits: Exhibits, inputs: set[str], draw_maps: DrawMaps | None
) -> None:
    """`draw_maps` fills the folder that it is given. If it fails, the other files are still written."""
    files: dict[str, str | bytes] = {
        "result.json": json.dumps(document, allow_nan=False),
        "result.schema.json": json.dumps(result_schema(), indent=2),
        "report.html": report_file(document, exhibits),
        **table_files(document),
    }
    inputs = inputs | {layer["path"] for image in document["run"]["inputs"].values() for layer in image["layers"]}
    failure = None
    try:
        with _drafting(folder) as draft:
            write_files(draft / "new", files)
            own = None
            try:
                if draw_maps is not None:
                    draw_maps(draft / "new" / MAPS)
                    # Only now, as a file may have been edited while the maps were drawn.
                    own = own_files(folder)
                    _make_room_for_edits(folder, draft / "new", own)
            except (SegevalError, OSError) as error:
                shutil.rmtree(draft / "new" / MAPS, ignore_errors=True)
                failure = error
            _put_in_place(folder, draft, own_files(folder) if own is None else own, inputs)
        if failure is not None:
            raise failure
    except OSError as error:
        mend = " Close it if another program has it open." if isinstance(error, PermissionError) else ""
        path = next((path for path in (error.filename2, error.filename) if path and STATE not in str(path)), folder)
        raise RunError(f"{path} could not be written ({error.strerror}).{mend}") from None


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """Runs take turns here. So any draft that one of them finds was left by a run that was killed."""
    draft = folder / STATE / "draft"
    with FileLock(folder / STATE / "lock"):
        for leftover in (draft, *(folder / STATE).glob(f"{RECORD}.*"), *_drafts_of_0_2_0(folder)):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink(missing_ok=True)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _drafts_of_0_2_0(folder: Path) -> list[Path]:
    return [path for path in (*folder.glob(".*"), *folder.glob(f"{MAPS}/.*")) if _DRAFT_OF_0_2_0.fullmatch(path.name)]


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def _make_room_for_edits(folder: Path, drafted: Path, own: Record) -> None:
    """People relabel the places and restyle the maps, and what they have edited stays as it is."""
    for name, path in _files_in(drafted).items():
        if name == f"{MAPS}/{PLACES}":
            path.rename(drafted / _name_for_places(folder, own))
        elif name.endswith(".qml") and name not in own and (folder / name).exists():
            path.unlink()
    refuse_foreign(folder, [name for name in _files_in(drafted) if name not in RESULT_FILES], own)


def _put_in_place(folder: Path, draft: Path, own: Record, inputs: Collection[str]) -> None:
    new, old = _files_in(draft / "new"), dict(own)
    written = {name: [file_digest(path)] for name, path in new.items()}
    kept: Record = {}
    if old.get("result.json") == written["result.json"] and not any(name.startswith(f"{MAPS}/") for name in new):
        # The maps that are there are of this very result.
        kept = {name: old.pop(name) for name in list(old) if name not in new}
    refuse_foreign(folder, new, old)
    _refuse_inputs(folder, old, inputs)
    derived = [name + ending for name in old for ending in _GIS_ENDINGS if (folder / (name + ending)).is_file()]
    # Wherever the run is killed from here on, each file is known to be segeval's.
    keep_record(folder, kept | {name: old.get(name, []) + written.get(name, []) for name in old | written})
    swap(folder, [*old, *derived], new, RESULT_FILES, draft / "old")
    keep_record(folder, kept | written)


def _name_for_places(folder: Path, own: Record) -> str:
    names = (f"{MAPS}/{PLACES}" if number == 1 else f"{MAPS}/places-{number}.gpkg" for number in count(1))
    return next(name for name in names if name in own or not (folder / name).exists())


def _refuse_inputs(folder: Path, leaving: Collection[str], inputs: Collection[str]) -> None:
    """An earlier output may be a layer of this run: a file, or a folder such as a Zarr store."""
    parts = {part for name in leaving for part in (Path(name), *Path(name).parents[:-1])}
    real_inputs = {os.path.realpath(path) for path in inputs} if parts else set()
    for path in sorted(folder / part for part in parts):
        if os.path.realpath(path) in real_inputs and (path.is_file() or ".zarr" in path.as_posix()):
            raise InputError(
                f"{path}: this is an input of the run, and the outputs would replace it. Move it, or choose "
                "another --out."
            )
