"""The commands about scores: `demo`, `evaluate`, `run` and `measures`."""

import json
import sys
from argparse import Namespace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from segeval_dist.cli.options import check_out, nodata_values, say
from segeval_dist.cli.service import flow_parameters
from segeval_dist.errors import InputError, suggest

_QUICK = ("prediction", "expert", "sonar", "measures", "nodata")

if TYPE_CHECKING:
    from segeval_dist.campaign import Campaign
    from segeval_dist.result import Result


def demo(options: Namespace) -> None:
    from segeval_dist.lab.demo import write_demo

    options.campaign, options.out = write_demo(options.folder), options.folder / "out"
    say(f"The synthetic survey and its campaign are in {options.campaign}.")
    run(options)


def evaluate(options: Namespace) -> None:
    campaign = _campaign(options)
    from segeval_dist import evaluation

    place = {"workers": options.workers, "client": options.scheduler, "block": options.block}
    result = evaluation.evaluate(campaign, **place, pictures=options.out is not None)
    try:
        if options.out is not None:
            result.write(options.out, options.maps)
    finally:
        # Hours of work are not lost to a full disk.
        _show(result, options)
    result.check_gates()


def run(options: Namespace) -> None:
    from segeval_dist.service.launch import launch

    result = launch(str(options.campaign), flow_parameters(options), say)
    _show(result, options)
    result.check_gates()


def measures(options: Namespace) -> None:
    from segeval_dist.measures import FAMILIES
    from segeval_dist.result.catalogue import catalogue, catalogue_markdown, catalogue_text

    for name in options.families:
        if name not in FAMILIES:
            raise InputError(f"'{name}' is not a family of measures. {suggest(name, FAMILIES)}")
    if options.json:
        print(json.dumps(catalogue(options.families), indent=2))
    else:
        print((catalogue_markdown if options.markdown else catalogue_text)(options.families))


def _campaign(options: Namespace) -> Campaign:
    from segeval_dist.campaign import Campaign

    if options.campaign is not None and not any(getattr(options, key) for key in _QUICK):
        check_out(options)
        return Campaign.load(options.campaign)
    if options.campaign is not None or not (options.prediction and (options.expert or options.sonar)):
        raise InputError("Give either a campaign file, or --prediction with --expert or --sonar.")
    check_out(options)
    nodata = nodata_values(options)
    layers = {"predictions": _named(options.prediction, nodata), "experts": _named(options.expert or [], nodata)}
    families = options.measures or (None if options.expert else ["homogeneity"])
    return Campaign(images={"image": layers | {"sonar": options.sonar}}, **({"measures": families} if families else {}))


def _named(paths: list[str], nodata: list[str] | None) -> dict[str, Any]:
    """Layers called after their files, or after their whole paths where files share a name."""
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is given twice. Give each file once.")
    stems = [PurePath(path).stem or path for path in paths]
    names = stems if len(set(stems)) == len(stems) else paths
    return {name: {"path": path, "nodata": nodata} for name, path in zip(names, paths, strict=True)}


def _show(result: Result, options: Namespace) -> None:
    print(result.to_json() if options.json else result, flush=True)
    # A script may take any message for trouble.
    if options.out is not None and sys.stderr.isatty() and (options.out / "report.html").exists():
        say(f"The report is {options.out / 'report.html'}")
