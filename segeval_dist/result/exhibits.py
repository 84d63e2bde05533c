"""What a report shows beyond the result: pictures, the worst places and the campaign."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

# The report names the inputs of this many.
LISTED_IMAGES = 20


@dataclass
class Exhibits:
    # Any of `classes`, `campaign`, `file`, `overviews`, `places`, `spots` and `trouble`. It is stored in the history.
    index: dict[str, Any] = field(default_factory=dict)
    # What the index names by digest.
    contents: dict[str, bytes] = field(default_factory=dict)

    def keep(self, content: bytes) -> str:
        self.contents[digest := hashlib.sha256(content).hexdigest()] = content
        return digest

    def keep_json(self, value: Any) -> str:
        return self.keep(json.dumps(value).encode())

    def pictures(self) -> set[str]:
        overviews = {digest for own in self.index.get("overviews", {}).values() for digest in own.values()}
        return overviews | {digest for place in self.index.get("places", ()) for _, _, digest in place["panels"]}


class Source(Protocol):
    """Where a result came from."""

    def exhibits(self) -> Exhibits: ...

    def input_paths(self) -> set[str]: ...

    def write_maps(self, folder: Path, kind: str) -> None: ...
