"""What a command that makes layers leaves behind: a whole new folder, and a campaign that scores it."""

import glob
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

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
    out = out.resolve()
    workshop = out.with_name(f".{out.name}.draft-{uuid.uuid4().hex}")
    try:
        _remove_killed_drafts(out)
        with FileLock(workshop / f"{out.name}.lock"):
            yield workshop / out.name
            _give_name(workshop / out.name, out)
    except OSError as error:
        raise RunError(f"{out} could not be written ({error.strerror}).") from None
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def _remove_killed_drafts(out: Path) -> None:
    """A command holds its draft's lock for as long as it lives."""
    for lock in out.parent.glob(f".{glob.escape(out.name)}.draft-*/*.lock"):
        with suppress(OSError):
            with FileLock(lock, timeout=0):
                pass
            shutil.rmtree(lock.parent)


def _give_name(draft: Path, out: Path) -> None:
    try:
        # Windows renames nothing onto a folder, even an empty one.
        with suppress(FileNotFoundError):
            out.rmdir()
        draft.rename(out)
    except OSError as error:
        kept = draft.rename(out.with_name(f"{out.name}-{uuid.uuid4().hex[:8]}"))
        raise RunError(f"{out} could not be written ({error.strerror}). The work is kept as {kept}.") from None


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
