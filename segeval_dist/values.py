"""Plain values, and how legends, messages and file names write them: numbers, colours and text."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence, Set
from typing import Any

Value = int | float | str
Json = dict[str, Any]

# A grey is the number of its shade, so that one legend serves a mask whether it was saved as grey or as RGB.
# Any other colour is 0xRRGGBB with this bit set.
COLOUR_FLAG = 1 << 24
MOST_NAME_BYTES = 160


def colour(rgb: int) -> int:
    return rgb & 255 if rgb == (rgb & 255) * 0x010101 else COLOUR_FLAG | rgb


def parse_colour(text: str) -> int | None:
    """From `#ff8000`, `255, 128, 0` or any CSS colour."""
    from PIL import ImageColor

    triple = re.fullmatch(r"[(\[]?\s*(\d+)[,;\s]+(\d+)[,;\s]+(\d+)\s*[)\]]?", text)
    try:
        red, green, blue = ImageColor.getrgb(f"rgb({','.join(triple.groups())})" if triple else text)[:3]
    except ValueError:
        return None
    return colour(red << 16 | green << 8 | blue) if max(red, green, blue) < 256 else None


def trimmed(value: Value) -> Value:
    """Text without its outer spaces, and with its accents in one spelling."""
    return unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else value


def folded(value: Value) -> Value:
    """Text as it matches whatever its case."""
    return str(trimmed(value)).casefold() if isinstance(value, str) else value


def value_text(value: Value, is_colour: bool = False) -> str:
    if is_colour and isinstance(value, int) and value >= COLOUR_FLAG:
        return f"'#{value ^ COLOUR_FLAG:06x}'"
    return repr(value)


def file_name(name: str) -> str:
    """Distinct names stay distinct, none can leave its folder, and every system allows them."""
    safe = re.sub(r"""[<>:"/\\|?*%.={}]|^[-+@ ]""", lambda found: f"%{ord(found[0]):02X}", name)
    if len(encoded := safe.encode()) <= MOST_NAME_BYTES:
        return safe
    return f"{encoded[:MOST_NAME_BYTES].decode(errors='ignore')}%{hashlib.sha256(encoded).hexdigest()[:12]}"


def rate_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if abs(value) < 1e4 else f"{value:.3g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(texts: Sequence[str], most: int = 10) -> str:
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counts_text(counts: Mapping[str, int]) -> str:
    """The commonest first."""
    return some([f"{value} ({count:,})" for value, count in sorted(counts.items(), key=lambda item: -item[1])], 12)


def are_other_codes(first: Set[Value], second: Set[Value]) -> bool:
    """0/255 against 0/1 is two ways to write the same classes far more often than it is a bad model."""
    return len(first & second) <= 1 and not (first <= second or second <= first)


def are_shifted(first: Set[Value], second: Set[Value]) -> bool:
    """Whether one set of codes is the other with 1 added to each, as when one tool counts from 0 and another from 1."""
    numbers = {value for value in first if isinstance(value, int)}
    return (
        len(first) > 1 and len(numbers) == len(first) and any({n + step for n in numbers} == second for step in (1, -1))
    )


def are_too_many(values: int, classes: int) -> bool:
    """Whether a layer with this many different values is an image, beside a layer that has so few classes."""
    return values > max(32, 4 * classes)
