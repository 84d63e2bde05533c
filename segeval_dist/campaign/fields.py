"""The kinds of value that a campaign holds. Each accepts what YAML gives (text) and what Python would."""

import unicodedata
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from segeval_dist.values import Value, parse_colour, trimmed


def _name(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError("a name is needed here")
    name = unicodedata.normalize("NFC", str(value).strip())
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(f"the name {name!r} holds a control character; remove it")
    return name


def number(value: Any) -> int | float:
    """An int wherever the value is whole, so that 64-bit codes stay exact."""
    text = str(int(value) if isinstance(value, bool) else value).strip()
    try:
        return int(text)
    except ValueError:
        pass
    try:
        real = float("nan" if text.lower() == ".nan" else text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
    return int(real) if real.is_integer() else real


def stored(value: Any) -> Value:
    """A value of a layer: a whole number wherever it reads as one, else text, so that 1.1 and 1.10 stay apart."""
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    if value is None or isinstance(value, dict | list):
        raise ValueError(
            "a value is needed here. A colour needs quotes, as in '#ff0000', or YAML takes it for a comment"
        )
    try:
        whole = number(value)
    except ValueError:
        whole = None
    return whole if isinstance(whole, int) else str(value).strip()


def _code(value: Any) -> Value:
    code = stored(value)
    # Not colour names, of which some, such as coral, are also classes.
    if isinstance(code, int) or (isinstance(code, str) and not code.isalpha() and parse_colour(code) is not None):
        return code
    raise ValueError(f"'{value}' is not a whole number or a colour. Write the stored code first, as in {{1: rock}}")


def _weight(value: Any) -> Fraction:
    try:
        if isinstance(value, str) and "e" in value.lower():
            value = float(value)  # as a fraction, a huge exponent would take for ever
        # A float such as 2/3 stands for the simple fraction, as it does when written in a file.
        weight = Fraction(value).limit_denominator(10**12) if isinstance(value, float) else Fraction(value)
    except ValueError, TypeError, ArithmeticError:
        raise ValueError(f"'{value}' is not a weight. Write a number such as 0.5 or 2/3") from None
    if not 0 < weight <= 1:
        raise ValueError(f"the weight {value} must be above 0 and at most 1")
    return weight


def _scale(value: Any) -> float:
    top, _, bottom = str(value).partition("/")
    try:
        scale = float(top) / float(bottom or 1)
    except ValueError, ArithmeticError:
        scale = 0
    if not 0 < scale <= 1:
        raise ValueError(f"'{value}' is not a scale. Write a number above 0 and at most 1, such as 0.01 or 1/255")
    return scale


def as_list(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def as_plane(value: Any) -> int | dict[str, int] | None:
    try:
        if isinstance(value, dict):
            return {str(axis): int(place) for axis, place in value.items()}
        return None if value is None else int(value)
    except ValueError, TypeError:
        raise ValueError("a whole number is needed here, or one for each axis as in {time: 0, z: 3}") from None


def distinct_keys(convert: Any) -> BeforeValidator:
    """Refuse keys such as 1 and 01, of which a mapping would silently keep the last."""

    def check(mapping: Any) -> Any:
        seen: dict[Any, Any] = {}
        for key in mapping if isinstance(mapping, dict) else ():
            if seen.setdefault(convert(key), key) != key:
                raise ValueError(f"'{seen[convert(key)]}' and '{key}' are the same key. Keep one")
        return mapping

    return BeforeValidator(check)


Name = Annotated[str, PlainValidator(_name)]
Stored = Annotated[Value, PlainValidator(stored)]
Code = Annotated[Value, PlainValidator(_code)]
Weight = Annotated[Fraction, PlainValidator(_weight)]
Scale = Annotated[float, PlainValidator(_scale)]
DISTINCT_NAMES = distinct_keys(_name)
DISTINCT_VALUES = distinct_keys(lambda key: trimmed(stored(key)))
