"""A layer in its place on an image's grid, read block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from segeval_dist.window import Window


class Layer(ABC):
    name: str  # what messages call it

    @abstractmethod
    def cut(self, window: Window) -> Self:
        """A copy that holds only what this window needs, to be sent to a worker."""

    @abstractmethod
    def reaches(self, window: Window) -> bool:
        """Whether its extent overlaps the window."""

    @abstractmethod
    def may_label(self, window: Window) -> bool:
        """False where it is known without reading that no pixel of the window has a label."""

    @abstractmethod
    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Any]:
        """Gives `Labels`, `Samples` or `Amounts` for blocks of this window. It does not wait for any file."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the result records about it."""

    @property
    def is_colour(self) -> bool:
        return False

    def position(self, row: int, column: int) -> str:
        """A pixel of the grid, as the layer's owner would look for it."""
        return f"row {row}, column {column} of the grid"
