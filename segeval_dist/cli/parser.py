"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path

from segeval_dist.cli import preparing, scoring
from segeval_dist.cli.options import add_cluster, add_nodata
from segeval_dist.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="segeval",
        description="Score seabed classifications against experts' labels, weighted by their certainty.",
        epilog="Start with `segeval demo`. Exit status: 0 done, 1 the run failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"segeval {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, add_options, purpose in [
        (scoring.demo, _demo, "write a small synthetic campaign and run it"),
        (preparing.init, _init, "draft a campaign file from files or folders"),
        (preparing.check, _check, "show each layer's grid, values and overlap, without scoring"),
        (scoring.evaluate, _evaluate, "score a campaign on Dask and print a summary"),
        (scoring.run, _run, "score a campaign as a Prefect flow, with retries"),
        (preparing.convert, _convert, "write layers as checksummed Zarr on the grid"),
        (preparing.consensus, _consensus, "write one reference map from several experts"),
        (scoring.measures, _measures, "list every score, with its meaning, range and source"),
    ]:
        subparser = commands.add_parser(
            command.__name__, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        subparser.set_defaults(command=command)
        add_options(subparser)
        if command is not scoring.measures:
            add_cluster(subparser)
    return parser


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("segeval-demo"), metavar="DIR", help="default: %(default)s"
    )
    _add_scoring(parser)


def _run(parser: ArgumentParser, count: str | None = None) -> None:
    parser.add_argument("campaign", nargs=count, metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write result.json and its schema here")
    _add_scoring(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _run(parser, "?")
    quick = parser.add_argument_group("without a campaign file")
    quick.add_argument("--prediction", action="append", metavar="PATH", help="a model's map; may be repeated")
    quick.add_argument("--expert", action="append", metavar="PATH", help="an expert's labels; may be repeated")
    quick.add_argument("--sonar", metavar="PATH", help="the image, for scores that need no expert")
    quick.add_argument("--measures", nargs="+", metavar="FAMILY", help="default: confusion boundary")
    add_nodata(quick)


def _init(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="layers whose names tell their roles, or one folder of them"
    )
    for role, what in [("prediction", "a model's map"), ("expert", "an expert's labels"), ("sonar", "the image")]:
        parser.add_argument(f"--{role}", action="append", metavar="PATH", help=f"{what}, or a folder with one an image")
    parser.add_argument("--out", type=Path, default=Path("campaign.yaml"), metavar="FILE", help="default: %(default)s")


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--image", action="append", metavar="NAME", help="only this image; may be repeated")


def _convert(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a campaign file, or one layer")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a new folder, or the new Zarr array")
    campaign = parser.add_argument_group("for a campaign")
    campaign.add_argument("--image", action="append", metavar="NAME", help="only this image; may be repeated")
    campaign.add_argument("--only", action="append", metavar="NAME", help="only this model or expert, or `sonar`")
    single = parser.add_argument_group("for one layer")
    single.add_argument("--grid", metavar="RASTER", help="a raster whose grid to use; default: the layer's own")
    single.add_argument("--resolution", type=float, metavar="SIZE", help="or the cell size of a new grid")
    single.add_argument("--grid-crs", metavar="CRS", help="and its CRS; default: the layer's own")
    add_nodata(single)
    for key in preparing.FILE_KEYS:
        single.add_argument(f"--{key}", help=f"as `{key}` in a campaign file")


def _consensus(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--method", choices=["evidence", "vote", "staple"], default="evidence", help="default: %(default)s"
    )
    parser.add_argument("--format", choices=["zarr", "geotiff"], default="zarr", help="default: %(default)s")


def _measures(parser: ArgumentParser) -> None:
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="default: all")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="for programs")
    form.add_argument("--markdown", action="store_true", help="as the reference page")


def _add_scoring(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole result instead of a summary")
    parser.add_argument("--block", type=int, metavar="N", help="block side in pixels; default: from the chunks")
