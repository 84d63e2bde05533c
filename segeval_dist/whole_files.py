"""Files that appear whole or not at all, and checksums that show whether they still are."""

import hashlib
import os
import uuid
from pathlib import Path

_CHECKSUM_BYTES = 32


def write_whole(path: Path, content: bytes, durable: bool = False) -> None:
    """A reader sees the old content or the new, and of two writers one wins. A durable file outlasts a power cut."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def with_checksum(name: str, body: bytes) -> bytes:
    """The checksum covers the file's name, so that a whole file under another's name is refused too."""
    return hashlib.sha256(name.encode() + body).digest() + body


def checked_body(name: str, content: bytes) -> bytes | None:
    """What was given to `with_checksum`, or None if the file is damaged or another's."""
    body = content[_CHECKSUM_BYTES:]
    return body if with_checksum(name, body) == content else None
