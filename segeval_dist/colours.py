"""The colours of classes, models and errors. They stay apart for colour-blind readers."""

from collections.abc import Sequence

# Paul Tol's muted scheme and then his light one, without what would pass for an error.
CLASSES = (
    *("#332288", "#ddcc77", "#44aa99", "#cc6677", "#88ccee", "#117733", "#aa4499", "#999933", "#882255"),
    *("#77aadd", "#ffaabb", "#bbcc33", "#99ddff", "#44bb99", "#eedd88", "#aaaa00"),
)
# Okabe and Ito's.
MODELS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#000000", "#f0e442", "#d55e00")
ERROR = "#d55e00"
ERRORS = ("#e4e9ee", "#fbcf9b", "#f0903f", ERROR, "#6e2400")  # from none to all
RIGHTS = ("#ffffff", "#c5dcef", "#5fa0cf", "#0b5590")
UNCLASSIFIED = "#3d4650"
EXPERT_LINE, MODEL_LINE = "#56b4e9", "#f0e442"

Rgb = tuple[int, ...]


def rgb(colour: str) -> Rgb:
    return tuple(bytes.fromhex(colour[1:]))


def class_colour(index: int) -> str:
    """Past the scheme's end, it is used again in other shades."""
    turn, at = divmod(index, len(CLASSES))
    return ramp((CLASSES[at], "#000000" if turn % 2 else "#ffffff"), turn * 0.382 % 0.7)


def model_colour(index: int) -> str:
    return MODELS[index % len(MODELS)]


def ramp(stops: Sequence[str], share: float) -> str:
    at = min(int(position := share * (len(stops) - 1)), len(stops) - 2)
    pairs = zip(rgb(stops[at]), rgb(stops[at + 1]), strict=True)
    return "#" + bytes(round(low + (high - low) * (position - at)) for low, high in pairs).hex()


def ink_on(colour: str) -> str:
    red, green, blue = rgb(colour)
    return "#111111" if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else "#ffffff"
