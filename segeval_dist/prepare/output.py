"""What a command that makes layers leaves behind: a whole new folder, and a campaign that scores it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segeval_dist.campaign import Campaign, Places
from segeval_dist.campaign.sections import as_data
from segeval_dist.campaign.settings import Settings
from segeval_dist.campaign.writing import campaign_text
from segeval_dist.errors import InputError, RunError
from segeval_dist.layers.stores import store_at
from segeval_dist.result.files import check_writable


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A half-written Zarr would read as partly unlabelled, so it gets its name only once it is whole."""
    check_writable(out.parent)
    if out.exists() and (out.is_file() or any(out.iterdir()) or out.samefile(Path.cwd())):
        raise InputError(f"{out} already exists. Remove it, or choose another --out.")
    out = out.absolute()
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(out)
    except OSError as error:
        raise RunError(f"{out} could not be written ({error.strerror}).") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def full_paths(spec: Any, places: Places) -> Any:
    """A section of the campaign as plain data, valid from any folder."""
    return as_data(spec, lambda path: store_at(path, places).root)


def mark_shared(campaign: Campaign, image: str, entry: dict[str, Any]) -> None:
    """For a campaign of only some images, in which shared labels might seem to be this image's alone."""
    for expert, spec in campaign.images[image].present_experts.items():
        if campaign.is_shared(spec):
            entry["experts"][expert]["shared"] = True


def write_campaign(campaign: Campaign, folder: Path, ending: str | None = None, **changes: Any) -> None:
    """With the settings that its file gives. With an `ending` to its name, it shares neither history nor gates."""
    given = (key for key in Settings.model_fields if key in campaign.model_fields_set)
    keys = {key: full_paths(getattr(campaign, key), campaign.places) for key in given}
    if ending:
        keys |= {"name": campaign.given_name and f"{campaign.name}-{ending}", "gates": None}
    (folder / "campaign.yaml").write_text(campaign_text(keys | changes), encoding="utf-8")
