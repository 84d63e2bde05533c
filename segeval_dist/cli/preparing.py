"""The commands that come before scoring: `init`, `check`, `convert` and `consensus`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segeval_dist.cli.options import expanded, nodata_values, say, starter
from segeval_dist.errors import InputError, RunError

if TYPE_CHECKING:
    from segeval_dist.campaign import Campaign

FILE_KEYS = ("field", "layer", "variable", "plane", "band", "crs", "encoding")


def init(options: Namespace) -> None:
    from segeval_dist.blocks.block import Role
    from segeval_dist.campaign import Campaign
    from segeval_dist.engine.plan import make_plan
    from segeval_dist.prepare.draft import Draft
    from segeval_dist.prepare.finding import find_layers
    from segeval_dist.result.files import check_writable, write_files

    out: Path = options.out
    check_writable(out.parent)
    if out.exists():
        raise InputError(f"{out} already exists. Remove it, or choose another file with --out.")
    given = {
        None: options.paths,
        Role.EXPERT: options.expert,
        Role.MODEL: options.prediction,
        Role.SONAR: options.sonar,
    }
    layers = find_layers([(role, path) for role, paths in given.items() for path in paths or ()] or [(None, ".")])
    with starter(options)() as runner:
        text = Draft(out.parent.resolve(), runner).text(layers)
    write_files(out.parent, {out.name: text.rstrip()})
    print(text, end="")
    try:
        make_plan(Campaign.load(out))
    except (InputError, RunError) as error:
        say(f"\nWrote {out}. Before it can be scored, settle this:\n{error}")
    else:
        say(f"\nWrote {out}. Read it through, then run `segeval check {out}`.")


def check(options: Namespace) -> None:
    from segeval_dist.prepare.check import Check

    campaign, images = _with_images(options.campaign, options.image)
    with starter(options)() as runner:
        report = Check(campaign, runner)
        for line in report.lines(images):
            print(line, flush=True)
    if problems := list(dict.fromkeys(report.problems)):
        raise InputError("\n".join(problems))
    print("No problem found.")


def convert(options: Namespace) -> None:
    from segeval_dist.prepare.convert import convert_campaign, convert_file

    layer: dict[str, Any] = {key: getattr(options, key) for key in FILE_KEYS} | {"nodata": nodata_values(options)}
    grid = {
        key: value
        for key, value in (("crs", options.grid_crs), ("resolution", options.resolution))
        if value is not None
    }
    is_campaign = options.source.lower().endswith((".yaml", ".yml"))
    if is_campaign and (grid or options.grid or any(value is not None for value in layer.values())):
        raise InputError("A campaign describes its own layers and grid. With one, give only --image and --only.")
    if not is_campaign and (options.image or options.only or (grid and options.grid)):
        raise InputError("A single file takes either --grid or --resolution, and neither --image nor --only.")
    start = starter(options)
    if is_campaign:
        convert_campaign(*_with_images(options.source, options.image), options.only or (), options.out, start)
        say(f"Wrote {options.out}{'' if options.only else '/campaign.yaml and its layers'}.")
        return
    coding = convert_file({"path": options.source, **layer}, options.grid, grid or None, options.out, start)
    say(f"Wrote {options.out}, with nodata {coding.nodata}.")
    for value, name in (coding.legend or {}).items():
        print(f"{value}: {name}")


def consensus(options: Namespace) -> None:
    from segeval_dist.prepare.consensus import write_consensus

    ending = ".zarr" if options.format == "zarr" else ".tif"
    campaign = expanded(options.campaign)
    report = write_consensus(campaign, options.method, ending, options.out, starter(options))
    for expert, matrix in report.get("reliability", {}).items():
        rates = (
            f"{name} {row[at]:.3f}"
            for at, (name, row) in enumerate(zip(report["classes"], matrix, strict=True))
            if any(row)
        )
        print(f"{expert} is right on: {', '.join(rates)}")
    say(f"Wrote {options.out}. Its campaign.yaml scores the models against the consensus.")


def _with_images(path: str, images: list[str] | None) -> tuple[Campaign, list[str]]:
    campaign = expanded(path)
    return campaign, campaign.known("image", images or campaign.images, campaign.images)
