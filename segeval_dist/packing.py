"""Typed values as MessagePack, and their digests. Unlike a pickle, reading it runs no code of the writer's choice.

Classes are packed by their names in the source, so only checkpoints, which are dropped with it, may hold them.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from fractions import Fraction
from functools import partial
from typing import Any

import msgpack
import numpy as np

# What MessagePack lacks is a list of a tag and the arguments that make it again. A record's is its `type_name`.
_MAKERS: dict[str, Callable[..., Any]] = {
    "array": lambda kind, shape, content: np.frombuffer(content, kind).reshape(shape).copy(),
    "dtype": np.dtype,
    "tuple": lambda *items: items,
    "set": lambda *items: frozenset(items),
    "counter": Counter,
    "fraction": Fraction,
    "integer": int,
}


def pack(value: Any) -> bytes:
    """A dataclass's fields with `compare=False` are no part of its value, and are left out."""
    return bytes(msgpack.packb(value, default=_plain, strict_types=True, unicode_errors="surrogateescape"))


def unpack(content: bytes, records: Mapping[str, type]) -> Any:
    """`records` are the dataclasses, named tuples and enumerations that it may hold, by `type_name`."""
    rebuild = partial(_rebuild, records)
    return msgpack.unpackb(content, list_hook=rebuild, strict_map_key=False, unicode_errors="surrogateescape")


def digest(value: Any) -> str:
    return hashlib.sha256(pack(value)).hexdigest()


def type_name(kind: type) -> str:
    """With its module, as two modules may each have a class of one name."""
    return f"{kind.__module__}.{kind.__name__}"


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields") or issubclass(kind, Enum))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    tag, *arguments = _record(value) if is_record(type(value)) else _builtin(value)
    return [msgpack.ExtType(0, tag.encode()), *arguments]


def _record(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Enum):
        names = ["value"]
    else:
        names = value._fields if hasattr(value, "_fields") else [field.name for field in fields(value) if field.compare]
    return type_name(type(value)), {name: getattr(value, name) for name in names}


def _builtin(value: Any) -> tuple[Any, ...]:
    match value:
        case np.ndarray() if not value.dtype.hasobject:
            return "array", value.dtype.str, list(value.shape), value.tobytes()
        case np.dtype():
            return "dtype", value.str
        case tuple():
            return "tuple", *value
        case set() | frozenset():
            return "set", *sorted(value)
        case Counter():
            return "counter", dict(value)
        case Fraction():
            return "fraction", value.numerator, value.denominator
        case int():
            return "integer", str(value)
    raise TypeError(f"{type(value).__name__} cannot be packed")


def _rebuild(records: Mapping[str, type], items: list[Any]) -> Any:
    if not items or not isinstance(items[0], msgpack.ExtType):
        return items
    tag = items[0].data.decode()
    return _MAKERS[tag](*items[1:]) if tag in _MAKERS else records[tag](**items[1])
