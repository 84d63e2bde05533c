"""Where a tally stands in its image."""

from dataclasses import dataclass

from segeval_dist.kernels.rim import NOWHERE
from segeval_dist.window import Shape, Window


@dataclass(frozen=True)
class Frame:
    window: Window
    image: Shape
    # For a single block, how many far points it may hand on. One with more is read a second time instead.
    far_allowance: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.window.shape == self.image

    @property
    def decided(self) -> Window:
        """The pixels whose right and lower neighbours are in the window too, or off the image."""
        top, left, bottom, right = self.window
        return Window(top, left, bottom - (bottom < self.image[0]), right - (right < self.image[1]))

    @property
    def unseen(self) -> tuple[int, int, int, int]:
        """The nearest row or column, above, left, below and right, that may hold further boundary pixels."""
        top, left, bottom, right = self.window
        return (
            top - 1 if top else -NOWHERE,
            left - 1 if left else -NOWHERE,
            bottom - 1 if bottom < self.image[0] else NOWHERE,
            right - 1 if right < self.image[1] else NOWHERE,
        )
