"""A layer in its place on an image's grid, read block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from segeval_dist.blocks.block import LayerKey
from segeval_dist.blocks.labels import Labels
from segeval_dist.layers.rasters.stored_chunks import StoredChunks
from segeval_dist.window import Shape, Window

Readers = Mapping[LayerKey, Callable[[Window], Any]]


class Chunking(NamedTuple):
    """The pieces in which a layer is decoded, on the grid."""

    chunks: Shape
    corner: tuple[int, int]


class Fill(NamedTuple):
    """The class that a layer gives to pixels for which it holds nothing. Data that are lost then look like it."""

    label: int  # as in a palette
    chunk_counters: tuple[Callable[[], StoredChunks], ...] = ()  # of each of its arrays

    @property
    def chunks(self) -> StoredChunks | None:
        return StoredChunks.total([count() for count in self.chunk_counters]) if self.chunk_counters else None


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

    def reader_beside(self, window: Window, stack: ExitStack, others: Readers) -> Callable[[Window], Any]:
        """As `reader`. A layer that depends on others of its image uses their readers, so that each is decoded once."""
        return self.reader(window, stack)

    def labels(self, found: Any) -> Labels:
        """The classes in what its reader gave."""
        assert isinstance(found, Labels)
        return found

    def parts(self) -> Iterator[Layer]:
        """The layers that it is made of, if any."""
        return iter(())

    def fill(self) -> Fill | None:
        """None if a pixel for which it holds nothing has no class."""
        return None

    @property
    def chunking(self) -> Chunking | None:
        return None

    @property
    def is_colour(self) -> bool:
        return any(part.is_colour for part in self.parts())

    def position(self, row: int, column: int) -> str:
        """A pixel of the grid, as the layer's owner would look for it."""
        return f"row {row}, column {column} of the grid"


@dataclass(frozen=True)
class AdjustedLayer(Layer):
    """An expert's layer with labels added to, or taken from, what was drawn."""

    name: str
    drawn: Layer

    def reaches(self, window: Window) -> bool:
        return self.drawn.reaches(window)

    def may_label(self, window: Window) -> bool:
        return self.drawn.may_label(window)

    def reader(self, window: Window, stack: ExitStack) -> Callable[[Window], Any]:
        return self.reader_beside(window, stack, {})

    @abstractmethod
    def reader_beside(self, window: Window, stack: ExitStack, others: Readers) -> Callable[[Window], Labels]: ...

    def facts(self) -> dict[str, Any]:
        return self.drawn.facts()

    def parts(self) -> Iterator[Layer]:
        yield self.drawn

    def fill(self) -> Fill | None:
        return self.drawn.fill()

    @property
    def chunking(self) -> Chunking | None:
        return self.drawn.chunking

    @property
    def is_colour(self) -> bool:
        return self.drawn.is_colour

    def position(self, row: int, column: int) -> str:
        return self.drawn.position(row, column)
