"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from segeval_dist.cli import lab, preparing, recorded, scoring, service
from segeval_dist.cli.options import add_cluster, add_nodata
from segeval_dist.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="segeval",
        description="Score seabed classifications against experts' labels, weighted by their certainty.",
        epilog="Start with `segeval demo`. Exit status: 0 done, 1 the run failed, 2 bad input, 3 a gate failed.",
    )
    parser.add_argument("--version", action="version", version=f"segeval {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, add_options, purpose in [
        (scoring.demo, _demo, "write a small synthetic campaign and run it"),
        (preparing.init, _init, "draft a campaign file from files or folders"),
        (preparing.check, _check, "show each layer's grid, values and overlap, without scoring"),
        (scoring.evaluate, _evaluate, "score a campaign and print a summary"),
        (scoring.run, _run, "score a campaign as a Prefect flow: recorded, resumable and gated"),
        (service.schedule, _schedule, "run that flow on a schedule"),
        (service.serve, _serve, "serve the recorded runs: a dashboard, a JSON API and Prometheus metrics"),
        (recorded.history, _history, "list the recorded runs"),
        (recorded.show, _show, "show a recorded run"),
        (recorded.diff, _diff, "show what changed between two runs"),
        (recorded.reset_baseline, _reset_baseline, "accept a drop or a loss of data: compare from the next run on"),
        (recorded.retire, _retire, "take a finished campaign off the front page, the metrics and the alerts"),
        (service.prune, _prune, "remove old checkpoints"),
        (preparing.convert, _convert, "write layers as checksummed Zarr on the grid"),
        (preparing.consensus, _consensus, "write one reference map from several experts"),
        (lab.baseline, lab.add_baseline, "make first maps from the sonar's texture"),
        (lab.fuse, lab.add_fuse, "fuse several models into one"),
        (lab.merge, lab.add_merge, "choose a segmentation by merging superpixels"),
        (lab.audit, lab.add_audit, "test which measures can be trusted on a campaign"),
        (scoring.measures, _measures, "list every score, with its meaning, range and source"),
    ]:
        name, description = command.__name__.replace("_", "-"), f"{purpose[0].upper()}{purpose[1:]}."
        subparser = commands.add_parser(name, help=purpose, description=description)
        subparser.set_defaults(command=command)
        add_options(subparser)
    return parser


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("segeval-demo"), metavar="DIR", help="default: %(default)s"
    )
    _add_maps(parser)
    _add_json(parser)
    _add_checkpoints(parser)
    _add_computing(parser)


def _run(parser: ArgumentParser) -> None:
    _add_campaign(parser)
    _add_json(parser)
    _add_checkpoints(parser)
    _add_computing(parser)


def _schedule(parser: ArgumentParser) -> None:
    _add_campaign(parser)
    when = parser.add_mutually_exclusive_group(required=True)
    when.add_argument("--cron", metavar="EXPR", help="as in '0 2 * * *' for 02:00 each night")
    when.add_argument("--every", metavar="TIME", help="as in 30m or 6h")
    when.add_argument("--remove", action="store_true", help="delete the campaign's deployment")
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="as in Europe/Paris; default: %(default)s")
    parser.add_argument("--pool", metavar="NAME", help="leave the runs to this Prefect work pool, and exit")
    _add_checkpoints(parser)
    _add_computing(parser)


def _serve(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8470, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help="default: %(default)s; any other needs SEGEVAL_TOKEN"
    )


def _history(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", nargs="?", metavar="CAMPAIGN", help="its name or its file; default: all")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="default: %(default)s")
    parser.add_argument("--score", metavar="KEY", help="the score to list")
    parser.add_argument("--json", action="store_true", help="for programs")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="its number, or a campaign for its latest")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write its outputs here again")
    form = parser.add_mutually_exclusive_group()
    _add_json(form)
    form.add_argument("--settings", action="store_true", help="print its campaign and its inputs' versions instead")


def _diff(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", nargs="?", metavar="RUN", help="as for `show`; alone, it is compared with the one before"
    )
    parser.add_argument("other", nargs="?", metavar="LATER", help="the run to compare it with")
    parser.add_argument("--json", action="store_true", help="every change, for programs")


def _reset_baseline(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="its name or its file")


def _retire(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="its name or its file")
    parser.add_argument("--undo", action="store_true", help="bring it back")


def _prune(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", nargs="?", metavar="CAMPAIGN", help="a file whose `stores` say how to reach S3")
    parser.add_argument("--max-size", metavar="SIZE", help="as in 500MB; default: SEGEVAL_CHECKPOINT_SIZE, or 10GB")
    parser.add_argument("--older-than", metavar="TIME", help="also remove those unused for this long, as in 30d")
    _add_checkpoints(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _add_campaign(parser, "?")
    _add_json(parser)
    _add_computing(parser)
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
    add_cluster(parser)


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--image", action="append", metavar="NAME", help="only this image; may be repeated")
    add_cluster(parser)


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
    add_cluster(parser)


def _consensus(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--method", choices=["evidence", "vote", "staple"], default="evidence", help="default: %(default)s"
    )
    parser.add_argument("--format", choices=["zarr", "geotiff"], default="zarr", help="default: %(default)s")
    add_cluster(parser)


def _measures(parser: ArgumentParser) -> None:
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="default: all")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="for programs")
    form.add_argument("--markdown", action="store_true", help="as the reference page")


def _add_campaign(parser: ArgumentParser, count: str | None = None) -> None:
    parser.add_argument("campaign", nargs=count, metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the result, its report and its tables here")
    _add_maps(parser)


def _add_maps(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--maps", nargs="?", const="cog", choices=["cog", "zarr"], help="also write maps for a GIS; default: cog"
    )


def _add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole result instead of a summary")


def _add_checkpoints(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoints", metavar="PATH", help="a folder or s3://…; default: SEGEVAL_CHECKPOINTS, or in SEGEVAL_HOME"
    )


def _add_computing(parser: ArgumentParser) -> None:
    parser.add_argument("--block", type=int, metavar="N", help="block side in pixels; default: from the chunks")
    add_cluster(parser)
