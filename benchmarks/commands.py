"""Every family and every other command, on one survey with a sonar: `python -m benchmarks.commands`."""

import tempfile
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import yaml

from benchmarks.main_job import product
from benchmarks.surveys import DEFAULT_FOLDER, with_sonar
from benchmarks.timing import command_seconds, header, machine, measure, row
from benchmarks.variants import Variant, write
from benchmarks.wide import flow_seconds, service
from segeval_dist import Campaign
from segeval_dist.measures import FAMILIES
from segeval_dist.prepare.output import full_paths

TRAINED = ("--train", "train", "--out", "OUT")
COMMANDS = (
    ("init", "--prediction", "MODEL", "--expert", "EXPERT", "--out", "OUT"),
    ("check", "CAMPAIGN"),
    ("convert", "CAMPAIGN", "--out", "OUT"),
    ("consensus", "CAMPAIGN", "--out", "OUT"),
    ("consensus", "CAMPAIGN", "--method", "staple", "--out", "OUT"),
    ("baseline", "TRAINING", *TRAINED),
    ("fuse", "TRAINING", "--method", "probabilistic", *TRAINED),
    ("merge", "CAMPAIGN", "--out", "OUT"),
    ("audit", "TRAINING"),
    ("history",),
    ("show", "1"),
    ("diff", "1", "2"),
    ("prune",),
)


def changed(campaign: Path, name: str, **keys: object) -> Path:
    path = campaign.with_name(f"{name}.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(campaign.read_text()) | keys))
    return path


def with_training(campaign: Path, small: Path) -> Path:
    def image(path: Path) -> dict:
        loaded = Campaign.load(path)
        return full_paths(loaded.images["mosaic"], loaded.places)

    return changed(campaign, "training", images={"mosaic": image(campaign), "train": image(small)})


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--side", type=int, default=8192)
    options = parser.parse_args()
    campaign, small = (with_sonar(write(options.data, Variant(side=side))) for side in (options.side, 2048))
    families = {name: changed(campaign, name, measures=name) for name in (*FAMILIES, "all")}
    timings = {name: measure(partial(product, path), 1) for name, path in families.items()}
    print(machine())
    with service():
        flow_seconds(small)
        header("family", "Python", "`evaluate`", "`run`")
        for name, path in families.items():
            python = f"{timings[name].seconds:.2f} s, {timings[name].megabytes:.0f} MB"
            row(
                f"`{name}`",
                python,
                f"{command_seconds('evaluate', path, repeats=1):.1f} s",
                f"{flow_seconds(path):.1f} s",
            )
        header("command", "time")
        places = {"CAMPAIGN": campaign, "TRAINING": with_training(campaign, small)}
        places |= {"MODEL": campaign.with_name("model.zarr"), "EXPERT": campaign.with_name("a.zarr")}
        for words in COMMANDS:
            with tempfile.TemporaryDirectory() as folder:
                arguments = [(places | {"OUT": Path(folder, "out")}).get(word, word) for word in words]
                title = " ".join(word for word in words if word in (words[0], "staple"))
                row(f"`{title}`", f"{command_seconds(*arguments, repeats=1):.1f} s")


if __name__ == "__main__":
    main()
