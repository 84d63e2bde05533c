"""Which files of an output folder segeval wrote. Only those may be replaced or removed."""

import hashlib
import json
from collections.abc import Collection, Iterable
from math import inf
from pathlib import Path

from segeval_dist.errors import InputError
from segeval_dist.result.files import write_files

STATE, MAPS = ".segeval", "maps"
RECORD = "written.json"
# The files of one run, or of one copy of its folder, are this close in time.
_WRITING_SECONDS = 2
_MAP_RECORD_OF_0_2_0 = f"{MAPS}/.written.json"

# Bytes that each output always holds. They identify the outputs in a folder that has no record, because 0.2.0 wrote it
# or it was copied without its hidden files.
_SIGNS = {
    "result.json": b'{"format": 1, "campaign": ',
    "result.schema.json": b'"title": "segeval result"',
    "report.html": b" segeval report</title>",
    "scores.csv": b"model,image,expert,zone,class,score,value,low,high\r\n",
    "confusion.csv": b"model,image,expert,zone,expert_class,model_class,weighted,pixels\r\n",
    "matrices.csv": b"\xef\xbb\xbfmodel,expert_class,",
    "scores.parquet": b"\x06expert",
    "confusion.parquet": b"\x0cexpert_class",
}
RESULT_FILES = tuple(_SIGNS)

# By a file's path in the folder: the digests of what segeval may have left there.
Record = dict[str, list[str]]


def own_files(folder: Path, among: Collection[str] | None = None) -> Record:
    """Those that are still exactly as segeval wrote them, each with its digest."""
    found = {}
    for name, digests in _read_record(folder).items():
        if among is not None and name not in among:
            continue
        # A GIS that has a GeoPackage open keeps its edits in a journal beside it.
        is_there = (folder / name).is_file() and not (folder / f"{name}-wal").exists()
        if is_there and (digest := file_digest(folder / name)) in digests:
            found[name] = [digest]
    return found


def keep_record(folder: Path, record: Record) -> None:
    write_files(folder / STATE, {RECORD: json.dumps(record)})


def refuse_foreign(folder: Path, names: Iterable[str], own: Record) -> None:
    for name in names:
        if name not in own and (folder / name).exists(follow_symlinks=False):
            raise InputError(
                f"{folder / name}: the outputs would overwrite this file, which segeval did not write or which was "
                "changed since. Move it, or choose another --out."
            )


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_record(folder: Path) -> Record:
    try:
        record: Record = json.loads((folder / STATE / RECORD).read_bytes())
    except FileNotFoundError, ValueError:
        record = _recognised(folder)
    # Whoever can edit a record must not get files outside the folder removed.
    return {name: digests for name, digests in record.items() if _stays_inside(name)}


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _recognised(folder: Path) -> Record:
    signed = [
        name for name, sign in _SIGNS.items() if (folder / name).is_file() and sign in (folder / name).read_bytes()
    ]
    # Nobody edits the Parquet tables, which are written last.
    last = [folder / name for name in signed if name.endswith(".parquet")]
    unedited = [name for name in signed if not _is_newer(folder / name, last)]
    record = {name: [file_digest(folder / name)] for name in unedited} if "result.json" in signed else {}
    try:
        maps: dict[str, str | None] = json.loads((folder / _MAP_RECORD_OF_0_2_0).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return record
    # It has a digest only for a file that people are meant to edit.
    listed = {f"{MAPS}/{name}": digest for name, digest in maps.items()} | {_MAP_RECORD_OF_0_2_0: None}
    for name, digest in listed.items():
        if _stays_inside(name) and (path := folder / name).is_file():
            is_edited = digest is None and _is_newer(path, [folder / _MAP_RECORD_OF_0_2_0])
            record[name] = [] if is_edited else [digest or file_digest(path)]
    return record


def _is_newer(path: Path, others: list[Path]) -> bool:
    """Without a digest, only its time tells that a file was edited."""
    last = max((other.stat().st_mtime for other in others), default=inf)
    return path.stat().st_mtime > last + _WRITING_SECONDS
