"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Shape = tuple[int, int]


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, shape: Shape) -> Window:
        return cls(0, 0, *shape)

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return max(self.bottom - self.top, 0) * max(self.right - self.left, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def shifted(self, rows: int, columns: int) -> Window:
        return Window(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def within(self, outer: Window) -> Window:
        """The same pixels, counted from the corner of `outer`."""
        return self.shifted(-outer.top, -outer.left)

    def overlap(self, other: Window) -> Window:
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(bottom, top), max(right, left))

    def hull(self, other: Window) -> Window:
        top, left = min(self.top, other.top), min(self.left, other.left)
        return Window(top, left, max(self.bottom, other.bottom), max(self.right, other.right))

    def holds(self, rows: Any, columns: Any) -> Any:
        """For arrays of pixels, whether each is in the window."""
        return (rows >= self.top) & (rows < self.bottom) & (columns >= self.left) & (columns < self.right)

    def coarsened(self, cell: Shape) -> Window:
        """The cells of this size that the window touches."""
        rows, columns = cell
        return Window(self.top // rows, self.left // columns, -(-self.bottom // rows), -(-self.right // columns))

    def cells(self) -> Iterator[tuple[int, int]]:
        for row in range(self.top, self.bottom):
            for column in range(self.left, self.right):
                yield row, column

    def parts(self, size: Shape) -> Iterator[Window]:
        """Those of `split`, in reading order."""
        return (part for row in self.split(size) for part in row)

    def split(self, size: Shape) -> list[list[Window]]:
        """Rows of windows of this size; the last of each row and column may be smaller."""
        rows, columns = size
        return [
            [
                Window(top, left, min(top + rows, self.bottom), min(left + columns, self.right))
                for left in range(self.left, self.right, columns)
            ]
            for top in range(self.top, self.bottom, rows)
        ]


class Cells(NamedTuple):
    """An image cut evenly into rows × columns of large cells, which intervals resample. Blocks play no part."""

    rows: int = 1
    columns: int = 1
    scales: tuple[float, float] = (0.0, 0.0)  # a pixel's cell along an axis is its position times this, rounded down

    @classmethod
    def of(cls, shape: Shape, wanted: int, least_side: int) -> Cells:
        most = [max(side // least_side, 1) for side in shape]
        short = int(shape[1] < shape[0])
        counts = [0, 0]
        counts[short] = min(max(round((wanted * shape[short] / shape[1 - short]) ** 0.5), 1), most[short], wanted)
        counts[1 - short] = min(wanted // counts[short], most[1 - short])
        return cls(counts[0], counts[1], (counts[0] / shape[0], counts[1] / shape[1]))

    @property
    def total(self) -> int:
        return self.rows * self.columns

    def at(self, rows: Any, columns: Any) -> Any:
        """The cells of arrays of pixels."""
        return (rows * self.scales[0]).astype("i4") * self.columns + (columns * self.scales[1]).astype("i4")


def step_for(shape: Shape, most: int, least: int = 1) -> int:
    """The least power of 2, from `least` on, for which no more than `most` squares of that side cover the shape."""
    step = least
    while Window.of(shape).coarsened((step, step)).area > most:
        step *= 2
    return step
