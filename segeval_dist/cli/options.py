"""What several commands share."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any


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


def say(message: str) -> None:
    print(message, file=sys.stderr)
