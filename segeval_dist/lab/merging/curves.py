"""What the scores along the merges say."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from segeval_dist import colours
from segeval_dist.lab.merging.hierarchy import MEASURES
from segeval_dist.measures import SCORES
from segeval_dist.measures.family import mean
from segeval_dist.result.tables import csv_bytes
from segeval_dist.summary import Summary, Table
from segeval_dist.values import Json, rate_text

COLUMNS = ("image", "features", "comparison", "segments", *MEASURES)
MOST_ROWS = 30


def choices(curves: Sequence[Json]) -> Json:
    """Each measure's best step of any curve. Of equal ones, that with the fewest segments."""
    chosen = {}
    for key in MEASURES:
        steps = [
            {"features": curve["features"], "comparison": curve["comparison"], "segments": segments, "score": score}
            for curve in curves
            for segments, score in zip(curve["segments"], curve["scores"][key], strict=True)
            if score is not None
        ]
        if steps:
            chosen[key] = min(steps, key=lambda own: (round(abs(own["score"] - SCORES[key].best), 12), own["segments"]))
    return chosen


def mean_wl_rand(images: Mapping[str, Json]) -> list[Json]:
    """Over the steps and then the images; and the mean of each image's best step."""
    ways = defaultdict(list)
    for curve in (curve for image in images.values() for curve in image["curves"]):
        ways[curve["features"], curve["comparison"]].append(
            [own for own in curve["scores"]["wl_rand"] if own is not None]
        )
    return [
        {
            "features": kind,
            "comparison": way,
            "mean": mean(map(mean, own)),
            "best": mean(max(one, default=None) for one in own),
        }
        for (kind, way), own in ways.items()
    ]


def summarise(report: Json) -> Summary:
    ways = [
        [own["features"], own["comparison"], rate_text(own["mean"]), rate_text(own["best"])]
        for own in report["mean_wl_rand"]
    ]
    chosen = [
        [name, str(image["superpixels"]), *(str(image["chosen"].get(key, {}).get("segments", "-")) for key in MEASURES)]
        for name, image in list(report["images"].items())[:MOST_ROWS]
    ]
    tables = [
        Table("wl_rand, averaged over the images", ["features", "comparison", "mean of the steps", "best step"], ways),
        Table("The number of segments that each measure chooses", ["image", "superpixels", *MEASURES], chosen),
    ]
    return Summary("Superpixels, merged until one is left", [], tables, ["merge.json has every image and step."])


def write_curves(images: Mapping[str, Json], folder: Path) -> None:
    rows = list(_rows(images))
    (folder / "curves.csv").write_bytes(csv_bytes(COLUMNS, rows))
    (folder / "curves.html").write_text(_charts(rows), encoding="utf-8")


def _rows(images: Mapping[str, Json]) -> Iterator[tuple[Any, ...]]:
    for name, image in images.items():
        for curve in image["curves"]:
            steps = zip(curve["segments"], *(curve["scores"][key] for key in MEASURES), strict=True)
            yield from ((name, curve["features"], curve["comparison"], *step) for step in steps)


def _charts(rows: Sequence[tuple[Any, ...]]) -> str:
    from bokeh.embed import file_html
    from bokeh.layouts import gridplot
    from bokeh.plotting import figure
    from bokeh.resources import INLINE

    ways: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for _, kind, way, segments, *scores in rows:
        ways[f"{kind}, {way}"][segments].append(scores)
    plots: list[Any] = []
    for at, key in enumerate(MEASURES):
        plot: Any = figure(title=f"{key}, averaged over the images", x_axis_label="segments", height=320, width=520)
        for number, (label, steps) in enumerate(ways.items()):
            values = [mean(scores[at] for scores in steps[segments]) for segments in sorted(steps)]
            plot.line(sorted(steps), values, legend_label=label, color=colours.model_colour(number), line_width=2)
        plot.legend.visible, plot.legend.location = not plots, "bottom_right"
        plots.append(plot)
    return str(file_html(gridplot(plots, ncols=2, toolbar_options={"logo": None}), INLINE, "Scores along the merges"))
