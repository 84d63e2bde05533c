"""The dashboard's two Bokeh figures: scores over time, and the map."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from bokeh import models
from bokeh.embed import json_item
from bokeh.plotting import figure

from segeval_dist import colours
from segeval_dist.values import Json
from segeval_dist.web.trend import SOURCES
from segeval_dist.web.viewer import MAGNIFICATIONS, TILE

# Bokeh draws a tile at up to twice this size before it takes finer ones.
DRAWN_TILE = 160
DAY_MILLISECONDS = 86_400_000


@cache
def trend_chart() -> Json:
    """Empty, as Bokeh takes longer to make a figure than a page may. The page's script fills in `Trend.data`."""
    plot: Any = figure(
        height=380,
        sizing_mode="stretch_width",
        x_axis_type="datetime",
        x_range=models.DataRange1d(default_span=DAY_MILLISECONDS),
        y_range=models.DataRange1d(default_span=0.1),
        tools="xpan,xwheel_zoom,reset",
        toolbar_location="above",
        name="trend",
    )
    plot.toolbar.logo, plot.outline_line_color, plot.xgrid.visible = None, None, False
    for axis in plot.axis:
        axis.update(axis_line_color="#9aa6b2", minor_tick_line_color=None, major_label_text_color="#586572")
    points, lines, limits = (
        models.ColumnDataSource({column: [] for column in kind._fields}, name=name) for name, kind in SOURCES.items()
    )
    plot.segment("when", "low", "when", "high", source=points, color="colour", line_width="width", alpha=0.2)
    plot.multi_line("whens", "values", source=lines, color="colour", line_dash="dash", line_width=2)
    plot.hspan("value", source=limits, color=colours.ERROR, line_dash="dashed", line_width=2)
    dots = [plot.scatter("when", "value", source=points, marker="marker", size="size", color="colour")]
    tips = [("run", "@run"), ("started", "@when{%F %R} UTC"), ("score", "@value{0.0000}")]
    plot.add_tools(models.HoverTool(renderers=dots, tooltips=tips, formatters={"@when": "datetime"}, visible=False))
    plot.add_tools(models.TapTool(renderers=dots, behavior="inspect", callback=_announce("run"), visible=False))
    return dict(json_item(plot))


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
