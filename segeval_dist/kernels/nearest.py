"""The exact nearest target of each query point.

Targets sit in a tree of bounding boxes. Queries walk it in packets of neighbours, one to a vector lane, so
the cost hardly depends on how far the nearest target is or how dense either set is.
"""

from typing import Any

import numpy as np

from segeval_dist.kernels import simd
from segeval_dist.kernels.jit import Array, inlined, kernel
from segeval_dist.kernels.simd import LANES
from segeval_dist.kernels.zorder import ZOrder, groups

# A node's columns. Its box includes its bounds. FIRST and SECOND are a leaf's range of points, or else its
# children. Leaves come first in the array and the root last.
TOP, BOTTOM, LEFT, RIGHT, FIRST, SECOND = range(6)
LEAF_POINTS = 24
PACKET_LEVEL = 2
MAX_DEPTH = 128


@kernel
def build_tree(targets: ZOrder) -> Array:
    """Join neighbours along the curve, those that share the smallest square first."""
    bounds = groups(targets.cells, np.int64(0), np.int64(LEAF_POINTS))
    leaves = bounds.size - 1
    nodes = np.empty((2 * leaves - 1, 6), np.int32)
    waiting, gaps = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH, np.int64)
    depth, free = 0, leaves
    for leaf in range(leaves):
        first, stop = np.int64(bounds[leaf]), np.int64(bounds[leaf + 1])
        _set_leaf(nodes, leaf, targets, first, stop)
        gap = 2**63 - 1
        if leaf + 1 < leaves:
            # The low bits keep the tree balanced among the leaves of one crowded cell.
            gap = (targets.cells[first] ^ targets.cells[stop]) << 8 | (leaf ^ (leaf + 1)) & 255
        node = leaf
        while depth and gaps[depth - 1] <= gap:
            depth -= 1
            _set_parent(nodes, free, waiting[depth], node)
            node, free = free, free + 1
        waiting[depth], gaps[depth] = node, gap
        depth += 1
    return nodes


@inlined
def _set_leaf(nodes: Array, leaf: int, targets: ZOrder, first: int, stop: int) -> None:
    left = right = targets.columns[first]
    point = first + 1
    while point < stop:
        column = targets.columns[np.uint64(point)]
        left, right, point = min(left, column), max(right, column), point + 1
    # Within a cell the points are still in reading order.
    nodes[leaf, TOP], nodes[leaf, BOTTOM] = targets.rows[first], targets.rows[stop - 1]
    nodes[leaf, LEFT], nodes[leaf, RIGHT] = left, right
    nodes[leaf, FIRST], nodes[leaf, SECOND] = first, stop


@inlined
def _set_parent(nodes: Array, parent: int, first: int, second: int) -> None:
    for side in (TOP, LEFT):
        nodes[parent, side] = min(nodes[first, side], nodes[second, side])
        nodes[parent, side + 1] = max(nodes[first, side + 1], nodes[second, side + 1])
    nodes[parent, FIRST], nodes[parent, SECOND] = first, second


@inlined
def _box_distance(nodes: Array, node: Any, row: int, column: int) -> int:
    rows = max(nodes[node, TOP] - row, row - nodes[node, BOTTOM], 0)
    columns = max(nodes[node, LEFT] - column, column - nodes[node, RIGHT], 0)
    return int(rows * rows + columns * columns)


@inlined
def _outside(lanes: Any, low: int, high: int) -> Any:
    return simd.minus(lanes, simd.minimum(simd.maximum(lanes, low), high))


@kernel
def search(targets: ZOrder, nodes: Array, queries: ZOrder, unreached: Array) -> tuple[Array, Array]:
    """For each query in Z order: the index of its nearest target, and the squared distance.

    Targets must have been in reading order, as a tie goes to the lowest index. `unreached` holds `LANES`
    values above any distance, then `LANES` times −1 to switch off the lanes that a packet does not fill.
    """
    nearest = np.empty(queries.rows.size, np.int32)
    distances = np.empty(queries.rows.size, unreached.dtype)
    leaves = (len(nodes) + 1) // 2
    stack = np.empty(MAX_DEPTH, np.uint32)
    packets = groups(queries.cells, np.int64(PACKET_LEVEL), np.int64(LANES))
    for packet in range(packets.size - 1):
        first, stop = np.int64(packets[packet]), np.int64(packets[packet + 1])
        rows, columns = simd.load(queries.rows, first), simd.load(queries.columns, first)
        middle_row, middle_column = queries.rows[(first + stop) // 2], queries.columns[(first + stop) // 2]
        best, winner = simd.load(unreached, LANES - (stop - first)), rows
        stack[0], depth = len(nodes) - 1, 1
        while depth:
            depth -= 1
            node = stack[np.uint64(depth)]
            down = _outside(rows, nodes[node, TOP], nodes[node, BOTTOM])
            across = _outside(columns, nodes[node, LEFT], nodes[node, RIGHT])
            if not simd.any_lane(simd.at_least(best, simd.squared_length(down, across, best))):
                continue
            near, far = np.uint32(nodes[node, FIRST]), np.uint32(nodes[node, SECOND])
            if node < leaves:
                best, winner = _scan_leaf(targets, near, far, rows, columns, best, winner)
                continue
            swap = _box_distance(nodes, far, middle_row, middle_column) < _box_distance(
                nodes, near, middle_row, middle_column
            )
            stack[np.uint64(depth + swap)], stack[np.uint64(depth + 1 - swap)] = far, near
            depth += 2
        simd.store(nearest, first, winner)
        simd.store(distances, first, best)
    return nearest[: queries.index.size], distances[: queries.index.size]


@inlined
def _scan_leaf(
    targets: ZOrder, first: Any, stop: Any, rows: Any, columns: Any, best: Any, winner: Any
) -> tuple[Any, Any]:
    for point in range(first, stop):
        down, across = simd.minus(rows, targets.rows[point]), simd.minus(columns, targets.columns[point])
        distance = simd.squared_length(down, across, best)
        wins_tie = simd.both(simd.at_least(best, distance), simd.greater(winner, targets.index[point]))
        winner = simd.where(simd.either(simd.greater(best, distance), wins_tie), targets.index[point], winner)
        best = simd.minimum(best, distance)
    return best, winner
