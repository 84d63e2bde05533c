"""Output files, each replaced whole or not at all."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from segeval_dist.errors import InputError, RunError
from segeval_dist.whole_files import write_whole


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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            content = text if isinstance(text, bytes) else f"{text}\n".encode(errors="backslashreplace")
            write_whole(folder / name, content, durable=True)
    except OSError as error:
        raise RunError(f"{folder}: the result could not be written ({error.strerror}).") from None
