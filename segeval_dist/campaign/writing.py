"""Campaign files that the product writes."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from segeval_dist.campaign.sections import Section, as_data


def campaign_text(keys: Mapping[str, Any] | Section, comments: Iterable[str] = ()) -> str:
    content = {key: value for key, value in as_data(keys).items() if value is not None}
    body = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return "".join(f"# {line}\n" for comment in comments for line in comment.splitlines()) + body
