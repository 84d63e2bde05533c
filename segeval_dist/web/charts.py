"""The dashboard's two Bokeh figures: scores over time, and the map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Self

import numpy as np
from bokeh import models
from bokeh.embed import json_item
from bokeh.plotting import figure

from segeval_dist import colours
from segeval_dist.history import Run
from segeval_dist.measures import SCORES
from segeval_dist.web.viewer import MAGNIFICATIONS, TILE

# With more runs than this, intervals are drawn thin.
FEW_RUNS = 40
# Bokeh draws a tile at up to twice this size before it takes finer ones.
DRAWN_TILE = 160

Json = dict[str, Any]


@dataclass(frozen=True)
class Trend:
    runs: list[Run]  # with a result, the oldest first
    keys: list[str]
    score: str | None
    owners: list[str]  # models, or "" for the experts

    @classmethod
    def of(cls, runs: Sequence[Run], score: str | None) -> Self:
        scored = [run for run in reversed(runs) if run.scores]
        scores = [run.scores_by_owner() for run in reversed(scored)]
        found = {key for own in scores for values in own.values() for key in values if values[key] is not None}
        keys = [key for key, own in SCORES.items() if key in found and own.best is not None]
        score = next((key for key in (score, *(run.headline for run in scored[-1:]), *keys) if key in keys), None)
        return cls(scored, keys, score, list({name: None for own in scores for name in own if score in own[name]}))

    def chart(self) -> Json:
        plot: Any = figure(
            height=380,
            sizing_mode="stretch_width",
            x_axis_type="datetime",
            tools="xpan,xwheel_zoom,reset",
            toolbar_location="above",
            name="trend",
        )
        plot.toolbar.logo, plot.outline_line_color, plot.xgrid.visible = None, None, False
        for axis in plot.axis:
            axis.update(axis_line_color="#9aa6b2", minor_tick_line_color=None, major_label_text_color="#586572")
        dots = [self._draw(plot, owner, colours.model_colour(at)) for at, owner in enumerate(self.owners)]
        tips = [("run", "@run"), ("started", "@when{%F %R} UTC"), ("score", "@value{0.0000}")]
        plot.add_tools(models.HoverTool(renderers=dots, tooltips=tips, formatters={"@when": "datetime"}, visible=False))
        plot.add_tools(models.TapTool(renderers=dots, behavior="inspect", callback=_announce("run"), visible=False))
        return dict(json_item(plot))

    def _draw(self, plot: Any, owner: str, colour: str) -> Any:
        columns = zip(*self._points(owner), strict=True)
        names = ("run", "when", "value", "low", "high", "marker", "floor", "ceiling", "allowed")
        source = models.ColumnDataSource({name: _array(own) for name, own in zip(names, columns, strict=True)})
        is_few = len(self.runs) <= FEW_RUNS
        width, alpha = (7, 0.25) if is_few else (2, 0.12)
        plot.segment("when", "low", "when", "high", source=source, color=colour, width=width, alpha=alpha)
        plot.line("when", "value", source=source, color=colour, width=2)
        for name, dash in (("floor", "dashed"), ("ceiling", "dashed"), ("allowed", "dotted")):
            if limits := [limit for limit in map(float, source.data[name]) if limit == limit]:
                style = {"color": colour if name == "allowed" else colours.ERROR, "line_dash": dash, "name": "gate"}
                if len(limits) == len(self.runs) and len(set(limits)) == 1:
                    plot.hspan(y=limits[:1], line_width=1.5, **style)
                else:
                    plot.step("when", name, source=source, mode="center", line_width=1.5, **style)
        return plot.scatter("when", "value", source=source, marker="marker", size=10 if is_few else 5, color=colour)

    def _points(self, owner: str) -> Iterator[tuple[Any, ...]]:
        for run in self.runs:
            assert run.scores is not None and self.score is not None
            value = run.scores_by_owner().get(owner, {}).get(self.score)
            interval = run.scores["models"].get(owner, {}).get("intervals", {}).get(self.score) or (nan, nan)
            gates = [own for own in run.gates or () if own["score"] == self.score and (own["model"] or "") == owner]
            limits = {own["rule"]: _threshold(own) for own in gates}
            marker = "square_pin" if any(own["passed"] is False for own in gates) else "circle"
            point = run.id, 1000 * run.started.timestamp(), nan if value is None else value, *interval, marker
            yield *point, *(limits.get(rule, nan) for rule in ("min", "max", "max_drop"))


def _threshold(gate: Json) -> float:
    """The score at which the gate would just have passed."""
    if gate["rule"] != "max_drop":
        return float(gate["limit"])
    if (drop := (gate.get("baseline") or {}).get("drop")) is None:
        return nan
    is_lower_better = SCORES[gate["score"]].best == SCORES[gate["score"]].low
    return float(gate["value"] + (gate["limit"] - drop) * (1 if is_lower_better else -1))


def _array(values: Sequence[Any]) -> Any:
    return list(values) if isinstance(values[0], str) else np.array(values, np.float64)


def map_chart(layers: Sequence[str], levels: int) -> Json:
    """`layers` are their tiles' addresses, the lowest first. x is the column, and y is minus the row."""
    side = TILE << levels
    plot: Any = figure(
        sizing_mode="stretch_both",
        x_range=models.Range1d(start=0, end=side),
        y_range=models.Range1d(start=-side, end=0),
        tools="pan,wheel_zoom",
        active_scroll="wheel_zoom",
        toolbar_location=None,
        x_axis_type=None,
        y_axis_type=None,
        min_border=0,
        background_fill_color="#20262d",
        outline_line_color=None,
        name="map",
    )
    for at, url in enumerate(layers):
        grid: Json = {
            "x_origin_offset": 0,
            "y_origin_offset": side,
            "initial_resolution": side / DRAWN_TILE,
            "wrap_around": False,
        }
        source = models.WMTSTileSource(
            url=url, tile_size=DRAWN_TILE, min_zoom=0, max_zoom=levels + MAGNIFICATIONS, **grid
        )
        plot.add_tile(source, name=f"layer {at}", visible=False, smoothing=False, render_parents=False)
    plot.scatter([], [], marker="circle_cross", size=20, fill_alpha=0, line_color="white", line_width=2, name="pin")
    plot.js_on_event("tap", _announce("pick"))
    return dict(json_item(plot))


def _announce(event: str) -> Any:
    """Hands a tap on to the page's own script."""
    code = f"document.dispatchEvent(new CustomEvent('{event}', {{detail: {{event: cb_obj, data: cb_data}}}}))"
    return models.CustomJS(code=code, module=False)
