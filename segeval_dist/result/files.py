"""Output files, each replaced whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from segeval_dist.errors import InputError, RunError


def check_writable(folder: Path) -> None:
    """Find out before a long run, not after it. Nothing is created."""
    if str(folder).startswith("s3:/"):
        raise InputError("Results are written to a local folder, not to S3. Choose another output folder.")
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"{existing}: cannot write here ({error.strerror}). Choose another output folder.") from None


def write_files(folder: Path, texts: Mapping[str, str | bytes]) -> None:
    """All are written out before the first is put in place."""
    drafts = {name: folder / f".{name}.{uuid.uuid4().hex}" for name in texts}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, draft in drafts.items():
                with draft.open("wb") as file:
                    text = texts[name]
                    file.write(text if isinstance(text, bytes) else f"{text}\n".encode(errors="backslashreplace"))
                    file.flush()
                    os.fsync(file.fileno())
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"{folder}: the result could not be written ({error.strerror}).") from None
