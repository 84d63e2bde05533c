"""The commands that make maps or test the measures: `baseline`, `fuse`, `merge` and `audit`."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from segeval_dist.cli.options import add_cluster, add_nodata, expanded, nodata_values, say, starter


def baseline(options: Namespace) -> None:
    from segeval_dist.lab.baseline.baseline import write_baseline

    tiles = write_baseline(expanded(options.campaign), options.train, options.expert, options.out, starter(options))
    say(f"Trained four classifiers on {tiles:,} tiles. {_next(options)}")


def fuse(options: Namespace) -> None:
    from segeval_dist.lab.fusion import fuse as fusion

    request = fusion.Request(options.method, options.train, options.expert, options.model, options.neighbours)
    names = fusion.fuse(expanded(options.campaign), request, options.out, starter(options))
    say(f"Wrote the maps of {', '.join(names)}. {_next(options)}")


def merge(options: Namespace) -> None:
    from segeval_dist.lab.merging import curves
    from segeval_dist.lab.merging import merge as merging

    path = options.superpixels
    path = path if path is None or "://" in path else os.path.abspath(path)  # noqa: PTH100
    given = {key: value for key in ("features", "comparisons", "cnn") if (value := getattr(options, key))}
    request = merging.Request(**given, superpixels=path, nodata=nodata_values(options), count=options.count)
    print(curves.summarise(merging.merge(expanded(options.campaign), request, options.out, starter(options))).text())
    say(f"Wrote {options.out}. The curves are in curves.html.")


def audit(options: Namespace) -> None:
    from segeval_dist.lab.audit import audit as auditing

    report = auditing.audit(expanded(options.campaign), options.measures, options.rankings, starter(options))
    print(json.dumps(report) if options.json else auditing.summarise(report).text())


def _next(options: Namespace) -> str:
    return f"To score them, run: segeval evaluate {options.out / 'campaign.yaml'}"


def add_baseline(parser: ArgumentParser) -> None:
    _add_making(parser)
    _add_training(parser, required=True)


def add_fuse(parser: ArgumentParser) -> None:
    _add_making(parser)
    methods = ["probabilistic", "distance", "vote"]
    parser.add_argument("--method", nargs="+", action="extend", choices=methods, required=True, help="one or more")
    _add_training(parser, required=False)
    _add_names(parser, "--model", "NAME", "the models to fuse; default: all")
    parser.add_argument("--neighbours", type=int, default=9, metavar="K", help="for `distance`; default: %(default)s")


def add_merge(parser: ArgumentParser) -> None:
    _add_making(parser)
    parser.add_argument("--features", nargs="+", choices=["lacunarity", "cnn"], help="default: lacunarity")
    parser.add_argument("--comparisons", nargs="+", choices=["euclidean", "emd", "mi"], help="default: all")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--superpixels", metavar="PATH", help="a map of them, with {image} for each image's name")
    source.add_argument("--count", type=int, default=30, metavar="N", help="or how many to make; default: %(default)s")
    add_nodata(parser)
    parser.add_argument("--cnn", metavar="NAME", help="a ResNet on the Hugging Face hub, or its .safetensors file")


def add_audit(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--rankings", type=Path, metavar="CSV", help="how an application or people rank the models")
    _add_names(parser, "--measures", "FAMILY", "default: all that the inputs allow")
    parser.add_argument("--json", action="store_true", help="for programs")
    add_cluster(parser)


def _add_making(parser: ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the campaign file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    add_cluster(parser)


def _add_training(parser: ArgumentParser, required: bool) -> None:
    _add_names(parser, "--train", "IMAGE", "the images to learn from; they get no new map", required)
    _add_names(parser, "--expert", "NAME", "whose labels to learn from; default: all")


def _add_names(parser: ArgumentParser, option: str, kind: str, purpose: str, required: bool = False) -> None:
    parser.add_argument(option, nargs="+", action="extend", default=[], required=required, metavar=kind, help=purpose)
