"""What tells that a file on a disk has changed since a checkpoint was made from it."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import psutil

SECOND = 10**9
# A disk's clock moves in steps of up to this, unless it keeps whole seconds.
TICK = SECOND // 50
# Linux may hold a changed page in memory for this long, under its most patient usual settings.
HELD_IN_MEMORY = 900 * SECOND
# The formats that may hold their pixels uncompressed, and so be changed in place through a memory map.
_MAPPED_ENDINGS = (".npy", ".tif", ".tiff", ".nc", ".img")


def stamp_of(path: str, status: os.stat_result, for_reuse: bool) -> str:
    """Only a run that keeps checkpoints pays to make sure that the file's next change will show."""
    # On Windows `st_ctime` is when the file was made.
    changed = max(status.st_ctime_ns, status.st_mtime_ns) if sys.platform == "win32" else status.st_ctime_ns
    age = time.time_ns() - changed
    if changed % SECOND == 0 and age < 3 * SECOND:
        # It may change again within the same second, so it gets a stamp that never recurs.
        return f"{time.time_ns()}-{status.st_ino}"
    stamp = f"{changed}-{status.st_ino}"
    if not for_reuse:
        return stamp
    if 0 <= age < TICK:
        time.sleep((TICK - age) / SECOND)
    if path.lower().endswith(_MAPPED_ENDINGS):
        with suppress(OSError):
            return stamp + _against_memory_maps(path, status, is_recent=age < HELD_IN_MEMORY)
    return stamp


def _against_memory_maps(path: str, status: os.stat_result, is_recent: bool) -> str:
    """What the stamp needs besides the time.

    A write through a memory map changes a file's times only if its page had been saved to the disk.
    """
    has_no_disk = status.st_dev in _devices_in_memory()
    if not is_recent and not has_no_disk:
        return ""
    with Path(path).open("rb") as file:
        if sys.platform == "linux" and not has_no_disk:
            os.fdatasync(file.fileno())
            return ""
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _devices_in_memory() -> frozenset[int]:
    devices = set()
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype in ("tmpfs", "ramfs"):
            with suppress(OSError):
                devices.add(Path(mount.mountpoint).stat().st_dev)
    return frozenset(devices)
