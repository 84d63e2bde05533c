"""The cores and the memory that this process may use. A container or a batch job may see far more than that."""

import os
from collections.abc import Iterator
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

lazy import psutil

# The interpreter with its libraries, and the least that a thread needs for its chunks and a small block.
PROCESS_BYTES, LEAST_THREAD_BYTES = 400 << 20, 128 << 20


class Machine(NamedTuple):
    cores: int
    memory: int

    def threads(self, wanted: int | None) -> int:
        """By default one for each core, if the memory allows."""
        return wanted or max(min(self.cores, (self.memory - PROCESS_BYTES) // LEAST_THREAD_BYTES), 1)

    def thread_bytes(self, threads: int) -> int:
        return max((self.memory - PROCESS_BYTES) // threads, 1)


@cache
def this_machine() -> Machine:
    return within_limits(Machine(os.process_cpu_count() or 1, psutil.virtual_memory().total), Path("/"))


def within_limits(whole: Machine, root: Path) -> Machine:
    """By Linux's control groups, of version 1 or 2. Dask looks only at the topmost group's memory."""
    cores, memory = whole
    for group in _control_groups(root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            memory = min([memory, *_numbers(group / name)])
        # Version 2 has the quota and its period in one file, and version 1 in two.
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        numbers = [number for name in files for number in _numbers(group / name)]
        if len(numbers) == 2:
            quota, period = numbers
            cores = min(cores, ceil(quota / period))
    return Machine(cores, memory)


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of the groups that the process is in, and of all above them, whose limits hold too."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / folder


def _numbers(file: Path) -> list[int]:
    """No limit is written as `max` or −1, and both are left out."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
