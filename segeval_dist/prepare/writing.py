"""Campaign files that the product writes."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import yaml


def campaign_text(keys: Mapping[str, Any], comments: Iterable[str] = ()) -> str:
    content = _plain({key: value for key, value in keys.items() if value is not None})
    body = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return "".join(f"# {line}\n" for comment in comments for line in comment.splitlines()) + body


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(part) for part in value]
    return str(value) if isinstance(value, Fraction) else value
