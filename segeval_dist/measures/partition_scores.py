"""Scores of one sparse table: the pixels that each expert segment shares with each model segment."""

from typing import NamedTuple

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.tables import pair_off


class Table(NamedTuple):
    """Each cell that is not empty, once. Segments are numbered in the order that settles ties."""

    rows: Array
    columns: Array
    counts: Array

    def totals(self) -> tuple[Array, Array]:
        # Exact in doubles, as an image has at most 2^42 pixels.
        rows, columns = (np.bincount(axis, self.counts).astype(np.int64) for axis in (self.rows, self.columns))
        return rows, columns


class Tables(NamedTuple):
    """Against an expert's labels, and against each layer of links."""

    main: Table
    must_link: Table
    cannot_link: Table

    @property
    def labelled(self) -> int:
        return int(self.main.counts.sum() or max(self.must_link.counts.sum(), self.cannot_link.counts.sum()))

    def scores(self) -> dict[str, float]:
        is_marked = self.must_link.counts.size or self.cannot_link.counts.size
        scores = compare(self.main) if self.main.counts.size else {}
        return scores | ({"wl_rand": weak_rand(self.must_link, self.cannot_link)} if is_marked else {})


class PairCounts(NamedTuple):
    """Unordered pairs of pixels, as Python's integers: they outgrow 64 bits."""

    all: int
    in_one_row: int
    in_one_column: int
    in_one_cell: int

    @classmethod
    def of(cls, table: Table) -> PairCounts:
        pixels = int(table.counts.sum())
        return cls(pixels * (pixels - 1) // 2, *map(_pairs_within, (*table.totals(), table.counts)))


def _pairs_within(sizes: Array) -> int:
    large = sizes >= 1 << 20
    small = sizes[~large]
    return (int(small @ (small - 1)) + sum(size * (size - 1) for size in sizes[large].tolist())) // 2


def compare(table: Table) -> dict[str, float]:
    rows, columns, counts = table
    pixels, (row_totals, column_totals) = int(counts.sum()), table.totals()
    own_rows, own_columns = row_totals[rows], column_totals[columns]
    split, merged = (float((counts * np.log2(totals / counts)).sum()) / pixels for totals in (own_rows, own_columns))
    best = np.zeros(row_totals.size)
    np.maximum.at(best, rows, counts / (own_rows + own_columns - counts))
    order = np.lexsort((rows << 32 | columns, -counts))
    return _rand_scores(PairCounts.of(table)) | {
        "vi": split + merged,
        "vi_split": split,
        "vi_merge": merged,
        "gce": min(float((counts * ((totals - counts) / totals)).sum()) for totals in (own_rows, own_columns)) / pixels,
        "covering": float((best * row_totals).sum()) / pixels,
        "vinet": (pixels - pair_off(rows[order], columns[order], counts[order])) / pixels,
    }


def _rand_scores(pairs: PairCounts) -> dict[str, float]:
    total, in_row, in_column, in_cell = pairs
    wrong = in_row + in_column - 2 * in_cell
    if not wrong:
        return {"rand": 1.0, "adjusted_rand": 1.0, "hubert": 1.0}
    chance = in_row * in_column
    return {
        "rand": (total - wrong) / total,
        "adjusted_rand": 2 * (in_cell * total - chance) / ((in_row + in_column) * total - 2 * chance),
        "hubert": (total - 2 * wrong) / total,
    }


def weak_pairs(must_link: Table, cannot_link: Table) -> tuple[int, int, int, int]:
    """Rightly together, rightly apart, wrongly apart and wrongly together: a, b, c and d."""
    linked, apart = PairCounts.of(must_link), PairCounts.of(cannot_link)
    joined = apart.in_one_column - apart.in_one_cell
    return linked.in_one_cell, apart.all - apart.in_one_row - joined, linked.in_one_row - linked.in_one_cell, joined


def weak_rand(must_link: Table, cannot_link: Table) -> float:
    a, b, c, d = weak_pairs(must_link, cannot_link)
    return (a + b) / (a + b + c + d) if c + d else 1.0
