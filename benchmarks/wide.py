"""Many kinds of survey, each through Python, the command and the flow: `python -m benchmarks.wide [TITLE…]`."""

import os
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.main_job import product, script
from benchmarks.surveys import DEFAULT_FOLDER
from benchmarks.timing import THREADS, command_seconds, header, machine, measure, row
from benchmarks.variants import VARIANTS, Variant, write
from tests.support.servers import prefect_process


@contextmanager
def service() -> Iterator[Path]:
    """A running Prefect server, and a home of its own. Yields a folder for outputs."""
    with tempfile.TemporaryDirectory() as folder, prefect_process(Path(folder, "prefect")) as address:
        os.environ |= {"PREFECT_API_URL": address, "SEGEVAL_HOME": str(Path(folder, "home"))}
        yield Path(folder)


def flow_seconds(campaign: Path) -> float:
    """With no checkpoints to reuse."""
    with tempfile.TemporaryDirectory() as kept:
        return command_seconds("run", campaign, "--workers", THREADS, "--checkpoints", kept, repeats=1)


def compare(variant: Variant, campaign: Path, small: Path) -> list[str]:
    repeats = 1 if variant.images >= 500 or variant.kind in ("pure noise", "one far boundary") else 3
    # Or the first contender would fetch them from the disk for the second.
    for path in filter(Path.is_file, campaign.parent.rglob("*")):
        path.read_bytes()
    ours = measure(partial(product, campaign), 2 * repeats - 1, partial(product, campaign if repeats > 1 else small))
    tuned = partial(script, "tuned", campaign, variant.kind == "1% labelled")
    theirs = measure(tuned, repeats, partial(script, "tuned", small))
    assert abs(theirs.answer["accuracy"] - ours.answer["accuracy"]) < 1e-9, (theirs, ours)
    return [
        f"{ours.seconds:.3g} s, {ours.megabytes:.0f} MB",
        f"{theirs.seconds:.3g} s",
        f"{theirs.seconds / ours.seconds:.1f}×",
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", default=VARIANTS, help="default: all")
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--python", action="store_true", help="leave out the command and the flow")
    options = parser.parse_args()
    campaigns = {title: write(options.data, VARIANTS[title]) for title in options.titles}
    small = write(options.data, VARIANTS["512²"])
    print(machine())
    header("survey", "Python", "tuned script", "×", *["`evaluate`", "`run`"] * (not options.python))
    for title, campaign in campaigns.items():
        cells = compare(VARIANTS[title], campaign, small)
        if options.python:
            row(title, *cells)
        campaigns[title] = campaign, cells
    if not options.python:
        # Only now, as an idle server still takes processor time.
        with service():
            flow_seconds(small)
            for title, (campaign, cells) in campaigns.items():
                command = command_seconds("evaluate", campaign, "--workers", THREADS, repeats=1)
                row(title, *cells, f"{command:.1f} s", f"{flow_seconds(campaign):.1f} s")


if __name__ == "__main__":
    main()
