"""The report, the maps and the dashboard: `python -m benchmarks.report`."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import insert, select

from benchmarks.surveys import DEFAULT_FOLDER, survey, with_sonar
from benchmarks.timing import command_seconds, header, machine, row
from benchmarks.variants import Variant, write
from segeval_dist.history import Database, tables
from segeval_dist.lab.demo import write_demo


def reports(cases: dict[str, Path], out: Path) -> None:
    header("campaign", "`evaluate`", "with `--out`", "added", "report")
    for title, campaign in cases.items():
        plain, written = (command_seconds("evaluate", campaign, *more, repeats=3) for more in ((), ("--out", out)))
        size = (out / "report.html").stat().st_size / 1e6
        row(title, f"{plain:.2f} s", f"{written:.2f} s", f"{written - plain:.2f} s", f"{size:.1f} MB")


def repeat_run(number: int, copies: int) -> int:
    """As if it had been run each night. Returns the last copy's number."""
    with Database().writing() as connection:
        run = connection.execute(select(tables.runs).where(tables.runs.c.id == number)).one()._asdict()
        for day in range(1, copies + 1):
            moved = {key: run[key] + timedelta(days=day) for key in ("started", "seen")}
            connection.execute(insert(tables.runs).values(run | moved | {"id": number + day}))
    return number + copies


@contextmanager
def serving() -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", "segeval_dist", "serve", "--port", str(port)]) as server:
        try:
            time.sleep(8)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
                yield client
        finally:
            server.terminate()


def milliseconds(client: httpx.Client, path: str) -> float:
    return 1000 * client.get(path).raise_for_status().elapsed.total_seconds()


def pages(client: httpx.Client, last: int) -> None:
    header("page", "first", "median")
    for path in (
        "/",
        "/campaign?name=synthetic-demo",
        f"/runs/{last}",
        f"/compare?a=2&b={last}",
        f"/runs/{last}/map",
        "/metrics",
    ):
        times = [milliseconds(client, path) for _ in range(9)]
        row(f"`{path.partition('?')[0]}`", f"{times[0]:.0f} ms", f"{statistics.median(times):.0f} ms")


def tiles(client: httpx.Client) -> None:
    """None is asked for twice."""
    layers, rng = ("sonar", "prediction&name=model", "expert&name=a", "errors&name=model"), np.random.default_rng(0)
    header("zoom: slowest tile", *(layer.partition("&")[0] for layer in layers))
    for zoom in (0, 1, 2, 3, 4, 6, 10):
        places = {tuple(rng.integers(1 << zoom, size=2)) for _ in range(8)}
        paths = [f"/runs/1/tiles/{zoom}/{x}/{y}.png?image=mosaic&layer=" for x, y in places]
        row(zoom, *(f"{max(milliseconds(client, path + layer) for path in paths):.0f} ms" for layer in layers))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    options = parser.parse_args()
    mosaic = with_sonar(survey(options.data, 16384))
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SEGEVAL_HOME"], out = scratch, Path(scratch, "out")
        reports(
            {
                "16384², with a sonar": mosaic,
                "1,000 images of 512²": write(options.data, Variant(side=512, images=1000, experts=1)),
            },
            out,
        )
        maps = (
            f"{command_seconds('evaluate', mosaic, '--out', out, '--maps', kind, repeats=1):.1f} s as {kind}"
            for kind in ("cog", "zarr")
        )
        print(f"\nWith its maps, the first takes {' and '.join(maps)}.")
        for campaign in (mosaic, write_demo(Path(scratch, "demo"))):
            command_seconds("run", campaign, repeats=1)
        last = repeat_run(2, 998)
        with serving() as client:
            tiles(client)
            pages(client, last)


if __name__ == "__main__":
    main()
