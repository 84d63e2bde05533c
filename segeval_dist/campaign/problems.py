"""Validation errors in the user's words."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

Keys = tuple[str | int, ...]
MOST_SHOWN = 10

_MAPPING = "keys and values are needed here, as in {name: value}"
_WORDING = {
    "missing": "this is required; add it",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "tuple_type": "a list is needed here, as in [1, 2]",
    "int_parsing": "'{input}' is not a whole number",
    "float_parsing": "'{input}' is not a number. Write it with a decimal point, as in 0.5",
    "bool_parsing": "'{input}' is not true or false",
    "greater_than": "{input} is too small; it must be above {gt}",
    "int_type": "a whole number is needed here",
    "literal_error": "'{input}' is not allowed. Use {expected}",
    "too_short": "this must not be empty",
    "too_long": "at most {max_length} entries are allowed, and there are {actual_length}",
    "greater_than_equal": "{input} is too small; the least is {ge}",
    "less_than_equal": "{input} is too large; the most is {le}",
}


class Problem(ValueError):
    """A fault that lies at these keys, below the section that found it."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def explain(error: ValidationError, place_of: Callable[[Keys], str]) -> str:
    """One line for each fault: where it is, and what to do."""
    faults = error.errors()
    lines = [_line(fault, place_of) for fault in faults[:MOST_SHOWN]]
    if len(faults) > MOST_SHOWN:
        lines.append(f"… and {len(faults) - MOST_SHOWN} more.")
    return "\n".join(lines)


def _line(fault: Any, place_of: Callable[[Keys], str]) -> str:
    context = fault.get("ctx", {})
    cause = context.get("error")
    keys = (*(key for key in fault["loc"] if key != "[key]"), *getattr(cause, "keys", ()))
    if "offset" in keys and cause is None:
        message = "two whole numbers are needed here, as in [row, column]"
    elif cause is not None:
        message = str(cause)
    elif fault["type"] in _WORDING:
        message = _WORDING[fault["type"]]
        message = message if message is _MAPPING else message.format(input=fault["input"], **context)
    else:
        message = fault["msg"]
    return f"{place_of(keys)}: {'.'.join(map(str, keys))}: {message}{'' if message[-1] in '.?' else '.'}"
