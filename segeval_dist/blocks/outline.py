"""The sides of a rectangle of blocks, from which the seams between rectangles are made."""

from dataclasses import dataclass

from segeval_dist.blocks.block import LINKS, Block, LayerKey, Role
from segeval_dist.blocks.frame import Frame
from segeval_dist.blocks.labels import NONE, Labels, Sides, numbered
from segeval_dist.campaign.rules import Rules
from segeval_dist.kernels.sides import VALUE
from segeval_dist.window import Shape, Window


@dataclass(frozen=True)
class Outline:
    window: Window
    sides: dict[LayerKey, Sides]  # a layer that is absent is blank

    @classmethod
    def of(cls, block: Block, window: Window) -> Outline:
        return cls(
            window,
            {key: labels.sides() for key, labels in block.layers.items() if key.role not in (*LINKS, Role.ZONES)},
        )

    def join(self, other: Outline, image: Shape, rules: Rules) -> tuple[Outline, Block]:
        """The outline of both, where `other` lies below or to the right, and the seam between them."""
        beside = other.window.top == self.window.top
        sides, lines = {}, {}
        for key in self.sides | other.sides:
            upper, lower = self._sides(key, beside), other._sides(key, beside)
            sides[key] = upper.above(lower).transposed() if beside else upper.above(lower)
            if key.role is not Role.EXPERT or upper.bottom[:, VALUE].max() > NONE:
                graded = key.role in (Role.GRADES, Role.BOUNDARY_GRADES)
                palette = numbered(1, len(rules.weights)) if graded else None
                lines[key] = Labels.from_lines(upper.bottom, lower.top, palette)
        window = self.window.hull(other.window)
        seam = Frame(window, image).decided
        if beside:
            seam = seam._replace(left=other.window.left - 1, right=other.window.left)
        else:
            seam = seam._replace(top=other.window.top - 1, bottom=other.window.top)
        return Outline(window, sides), Block(lines, rules, seam, True, seam, is_seam=True, transposed=beside)

    def _sides(self, key: LayerKey, transposed: bool) -> Sides:
        sides = self.sides.get(key) or Sides.blank(self.window.shape)
        return sides.transposed() if transposed else sides
