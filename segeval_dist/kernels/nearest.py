"""The exact nearest target of each query point.

Targets sit in a tree of bounding boxes. Queries walk it in packets of neighbours, one to a vector lane, so
the cost hardly depends on how far the nearest target is or how dense either set is.
"""

from typing import Any, NamedTuple

import numpy as np

from segeval_dist.kernels import simd
from segeval_dist.kernels.jit import Array, i64, inlined, kernel, u32, u64
from segeval_dist.kernels.simd import LANES
from segeval_dist.kernels.zorder import ZOrder, groups

# A node's columns. Its box includes its bounds. FIRST and SECOND are a leaf's range of points, or else its
# children, of which the second is likely the nearer for a query beyond the SPLIT row or column.
TOP, BOTTOM, LEFT, RIGHT, FIRST, SECOND, SPLIT_ROW, SPLIT_COLUMN = range(8)
LEAF_BITS = 6
PACKET_LEVEL = 1
MAX_DEPTH = 128


class Tree(NamedTuple):
    nodes: Array  # leaves first, the root last
    # With a target t and a query q counted from their leaf's corner, |q − t|² − |q|² is linear in q. These are
    # its three coefficients, shifted to make room for t's place in the leaf: one minimum then finds both.
    terms: Array
    origins: Array


@kernel
def build_tree(targets: ZOrder) -> Tree:
    """Join neighbours along the curve, those that share the smallest square first."""
    bounds = groups(targets.cells, i64(0), i64(1 << LEAF_BITS))
    leaves = bounds.size - 1
    nodes, terms = np.empty((2 * leaves - 1, 8), np.int32), np.empty((targets.origins.size, 3), np.int32)
    waiting, gaps = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH, np.int64)
    depth, free = 0, leaves
    for leaf in range(leaves):
        first, stop = i64(bounds[leaf]), i64(bounds[leaf + 1])
        _set_leaf(nodes, terms, leaf, targets, first, stop)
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
    return Tree(nodes, terms, targets.origins)


@inlined
def _set_leaf(nodes: Array, terms: Array, leaf: int, targets: ZOrder, first: int, stop: int) -> None:
    # A leaf lies in one cell, where the points are still in reading order.
    top, left = targets.rows[first], targets.columns[first]
    right, point = left, first + 1
    while point < stop:
        column = targets.columns[u64(point)]
        left, right, point = min(left, column), max(right, column), point + 1
    point = first
    while point < stop:
        at = u64(point)
        row, column = targets.rows[at] - top, targets.columns[at] - left
        terms[at, 0], terms[at, 1] = -2 * row << LEAF_BITS, -2 * column << LEAF_BITS
        terms[at, 2] = (row * row + column * column) << LEAF_BITS | point - first
        point += 1
    nodes[leaf, TOP], nodes[leaf, BOTTOM] = top, targets.rows[stop - 1]
    nodes[leaf, LEFT], nodes[leaf, RIGHT] = left, right
    nodes[leaf, FIRST], nodes[leaf, SECOND] = first, stop


@inlined
def _set_parent(nodes: Array, parent: int, first: int, second: int) -> None:
    for side in (TOP, LEFT):
        nodes[parent, side] = min(nodes[first, side], nodes[second, side])
        nodes[parent, side + 1] = max(nodes[first, side + 1], nodes[second, side + 1])
    nodes[parent, FIRST], nodes[parent, SECOND] = first, second
    beside, never = nodes[first, RIGHT] < nodes[second, LEFT], 2**31 - 1
    nodes[parent, SPLIT_ROW] = never if beside else (nodes[first, BOTTOM] + nodes[second, TOP]) // 2
    nodes[parent, SPLIT_COLUMN] = (nodes[first, RIGHT] + nodes[second, LEFT]) // 2 if beside else never


@inlined
def _outside(lanes: Any, low: int, high: int) -> Any:
    return simd.minus(lanes, simd.minimum(simd.maximum(lanes, low), high))


@inlined
def _squared_length(down: Any, across: Any) -> Any:
    return simd.plus(simd.times(down, down), simd.times(across, across))


@kernel
def search(tree: Tree, queries: ZOrder, unreached: Array) -> tuple[Array, Array]:
    """For each query in Z order: the index of its nearest target, and the squared distance.

    Targets must have been in reading order, as a tie goes to the lowest index. `unreached` holds `LANES`
    values above any distance, then `LANES` times −1 to switch off the lanes that a packet does not fill.
    """
    nearest = np.empty(queries.rows.size, np.int32)
    distances = np.empty(queries.rows.size, unreached.dtype)
    nodes, leaves = tree.nodes, (len(tree.nodes) + 1) // 2
    stack = np.empty(MAX_DEPTH, np.uint32)
    packets = groups(queries.cells, i64(PACKET_LEVEL), i64(LANES))
    for packet in range(packets.size - 1):
        first, stop = i64(packets[packet]), i64(packets[packet + 1])
        best, winner = simd.load(unreached, LANES - (stop - first)), simd.load(queries.rows, first)
        rows, columns = simd.widen(winner, best), simd.widen(simd.load(queries.columns, first), best)
        middle_row, middle_column = queries.rows[(first + stop) // 2], queries.columns[(first + stop) // 2]
        node, depth = u32(len(nodes) - 1), 0
        while True:
            down = _outside(rows, nodes[node, TOP], nodes[node, BOTTOM])
            across = _outside(columns, nodes[node, LEFT], nodes[node, RIGHT])
            if simd.bits(simd.at_least(best, _squared_length(down, across))):
                if node >= leaves:
                    swap = (middle_row > nodes[node, SPLIT_ROW]) | (middle_column > nodes[node, SPLIT_COLUMN])
                    stack[u64(depth)] = nodes[node, u64(SECOND - swap)]
                    node, depth = u32(nodes[node, u64(FIRST + swap)]), depth + 1
                    continue
                best, winner = _scan_leaf(tree, node, rows, columns, best, winner)
            if not depth:
                break
            node, depth = stack[u64(depth - 1)], depth - 1
        simd.store(nearest, first, winner)
        simd.store(distances, first, best)
    return nearest[: queries.origins.size], distances[: queries.origins.size]


@inlined
def _scan_leaf(tree: Tree, leaf: Any, rows: Any, columns: Any, best: Any, winner: Any) -> tuple[Any, Any]:
    nodes, terms, origins = tree
    down, across = simd.minus(rows, nodes[leaf, TOP]), simd.minus(columns, nodes[leaf, LEFT])
    first, stop = u32(nodes[leaf, FIRST]), u32(nodes[leaf, SECOND])
    least = _key(terms, first, down, across)
    for point in range(first, stop):
        least = simd.minimum(least, _key(terms, point, down, across))
    distance = simd.plus(_squared_length(down, across), simd.shift_right(least, LEAF_BITS))
    target = simd.gather(origins, simd.plus(simd.both(least, (1 << LEAF_BITS) - 1), first))
    wins_tie = simd.both(simd.at_least(best, distance), simd.greater(winner, target))
    winner = simd.where(simd.either(simd.greater(best, distance), wins_tie), target, winner)
    return simd.minimum(best, distance), winner


@inlined
def _key(terms: Array, point: Any, down: Any, across: Any) -> Any:
    linear = simd.plus(simd.times(down, terms[point, 0]), simd.times(across, terms[point, 1]))
    return simd.plus(linear, terms[point, 2])
