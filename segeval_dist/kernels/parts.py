"""Connected parts, by union-find. A part's root is its first member."""

import numpy as np

from segeval_dist.kernels.jit import Array, inlined, kernel, u32, u64
from segeval_dist.kernels.runs import Runs


@inlined
def _root(parents: Array, member: int) -> int:
    at = u32(member)
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@inlined
def _unite(parents: Array, first: int, second: int) -> None:
    one, other = _root(parents, first), _root(parents, second)
    parents[max(one, other)] = min(one, other)


@kernel
def connected_parts(runs: Runs) -> tuple[Array, Array, Array]:
    """The 4-connected part of each run, from 1; and each part's code and first pixel, as `row << 32 | column`."""
    starts, ends, codes = runs
    parents = np.arange(ends.size, dtype=np.uint32)
    for row in range(starts.size - 1):
        for run in range(starts[row] + 1, starts[row + 1]):
            if codes[run] == codes[run - 1]:
                parents[run] = parents[run - 1]
        i, j = u64(starts[max(row - 1, 0)]), u64(starts[row])
        while i < starts[row]:
            if codes[i] == codes[j]:
                _unite(parents, i, j)
            above, here = ends[i], ends[j]
            i += u64(above <= here)
            j += u64(here <= above)
    parts = np.zeros(ends.size, np.int32)
    labels, firsts = np.empty(ends.size, np.int32), np.empty(ends.size, np.int64)
    count = 0
    for row in range(starts.size - 1):
        for run in range(starts[row], starts[row + 1]):
            if parents[run] != run:
                parts[run] = parts[parents[run]]
            elif codes[run]:
                labels[count], firsts[count] = codes[run], row << 32 | (ends[run - 1] if run > starts[row] else 0)
                count += 1
                parts[run] = count
    return parts, labels[:count], firsts[:count]


@kernel
def roots(count: int, firsts: Array, seconds: Array) -> Array:
    """The lowest member that each is linked to."""
    parents = np.arange(count, dtype=np.uint32)
    for link in range(firsts.size):
        _unite(parents, firsts[link], seconds[link])
    for member in range(count):
        parents[member] = parents[parents[member]]
    return parents
