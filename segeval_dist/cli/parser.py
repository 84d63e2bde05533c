"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path

from segeval_dist.cli import scoring
from segeval_dist.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="segeval",
        description="Score seabed classifications against experts' labels, weighted by their certainty.",
        epilog="Start with `segeval demo`. Exit status: 0 done, 1 the run failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"segeval {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: object, purpose: str) -> ArgumentParser:
        subparser = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        subparser.set_defaults(command=action)
        return subparser

    demo = command("demo", scoring.demo, "write a small synthetic campaign and run it")
    demo.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("segeval-demo"),
        metavar="DIR",
        help="default: %(default)s",
    )
    _add_json(demo)
    _add_cluster(demo)

    evaluate = command("evaluate", scoring.evaluate, "score a campaign on Dask and print a summary")
    evaluate.add_argument("campaign", nargs="?", metavar="CAMPAIGN", help="the campaign file")
    _add_outputs(evaluate)
    quick = evaluate.add_argument_group("without a campaign file")
    quick.add_argument("--prediction", action="append", metavar="PATH", help="a model's map; may be repeated")
    quick.add_argument("--expert", action="append", metavar="PATH", help="an expert's labels; may be repeated")
    quick.add_argument(
        "--nodata",
        action="append",
        metavar="VALUE",
        help="a value that means no class, or `none`; may be repeated",
    )
    _add_cluster(evaluate)

    run = command("run", scoring.run, "score a campaign as a Prefect flow, with retries")
    run.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    _add_outputs(run)
    _add_cluster(run)
    return parser


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole result instead of a summary")


def _add_outputs(parser: ArgumentParser) -> None:
    _add_json(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write result.json and its schema here")


def _add_cluster(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs")
    place = group.add_mutually_exclusive_group()
    place.add_argument("--workers", type=int, metavar="N", help="local cores to use; default: all")
    place.add_argument("--scheduler", metavar="ADDRESS", help="an existing Dask cluster, as tcp://host:8786")
    group.add_argument("--block", type=int, metavar="N", help="block side in pixels; default: from the chunks")
