"""The settings that belong to an installation, not to a campaign. They come from environment variables."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

from segeval_dist.errors import InputError

DEFAULT_CHECKPOINT_SIZE = "10GB"


def home() -> Path:
    return Path(os.environ.get("SEGEVAL_HOME") or user_data_path("segeval")).expanduser().absolute()


def made_home() -> Path:
    try:
        home().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{home()}: cannot write here ({error.strerror}). Set SEGEVAL_HOME to a folder.") from None
    return home()


def checkpoint_place(given: str | None = None) -> str:
    place = given or os.environ.get("SEGEVAL_CHECKPOINTS") or str(home() / "checkpoints")
    return place if "://" in place else str(Path(place).expanduser().absolute())


def checkpoint_bytes(given: str | None = None) -> int:
    text = given or os.environ.get("SEGEVAL_CHECKPOINT_SIZE") or DEFAULT_CHECKPOINT_SIZE
    # A bare number is refused, as 10 meant as gigabytes would empty the folder.
    if not (size := re.fullmatch(r"0|(\d+(?:\.\d+)?) ?(?=.)([kmgt]?)(i?)b?", text.strip().lower())):
        raise InputError(f"'{text}' is not a size for the checkpoints. Write it as 500MB or 20GB.")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** "_kmgt".index(size[2] or "_")) if size[1] else 0
