"""What several commands share."""

import re
import sys
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from segeval_dist.errors import InputError

if TYPE_CHECKING:
    from segeval_dist.campaign import Campaign
    from segeval_dist.engine.runners import Start

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def add_nodata(parser: Any) -> None:
    parser.add_argument(
        "--nodata", action="append", metavar="VALUE", help="a value that means no class, or `none`; may be repeated"
    )


def nodata_values(options: Namespace) -> list[str] | None:
    given: list[str] | None = options.nodata
    return given and [value for value in given if value.lower() not in ("none", "[]")]


def add_cluster(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs")
    place = group.add_mutually_exclusive_group()
    place.add_argument("--workers", type=int, metavar="N", help="local cores to use; default: all")
    place.add_argument("--scheduler", metavar="ADDRESS", help="an existing Dask cluster, as tcp://host:8786")


def check_out(options: Namespace, is_recorded: bool = False) -> None:
    """A run that is recorded keeps its scores. It goes on if a file is in the way, so that the history hears of it."""
    if options.out is None and options.maps:
        raise InputError("Maps are written with the other outputs. Give a folder with --out.")
    # A pool's workers may be on other machines.
    if options.out is not None and not getattr(options, "pool", None):
        from segeval_dist.result.files import check_writable
        from segeval_dist.result.outputs.folder import check_folder

        if is_recorded:
            check_writable(options.out)
        else:
            check_folder(options.out)


def expanded(path: str) -> Campaign:
    from segeval_dist.campaign import Campaign
    from segeval_dist.layers.patterns import expand

    return expand(Campaign.load(path))


def starter(options: Namespace) -> Start:
    from segeval_dist.engine.runners import open_runner

    return partial(open_runner, None, options.workers, options.scheduler)


def duration(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,6}) ?([smhd])", text.strip().lower())):
        raise InputError(f"'{text}' is not a length of time. Write it as 90s, 15m, 6h or 30d.")
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]])


def say(message: str) -> None:
    print(message, file=sys.stderr)
