"""A dashboard, and the kinds of panel that go on it."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from grafana.queries import scoped
from grafana.site import DEFAULT

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
Panel = stat.Panel | timeseries.Panel | table.Panel
Steps = dict[float | None, str]  # the colour from each value up; None is the lowest
NEUTRAL: Steps = {None: "blue"}


def red_from(value: float) -> Steps:
    return {None: "green", value: "red"}


def board(name: str, title: str, *panels: Panel) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("ranwatch").type(DashboardLinkType.DASHBOARDS)
    console = dashboard.DashboardLink("Console").type(DashboardLinkType.LINK)
    page = (
        dashboard.Dashboard(f"ranwatch: {title}")
        .uid(f"ranwatch-{name}")
        .tags(["ranwatch"])
        .link(others.tags(["ranwatch"]).keep_time(True).include_vars(True))
        .link(console.url(f"{DEFAULT.console_url}/").target_blank(True))
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
    )
    for position, panel in enumerate(panels, 1):
        page.with_panel(panel.id(position))
    return page


def number(
    title: str, about: str, unit: str, query: str, steps: Steps = NEUTRAL, shown: str | None = None
) -> stat.Panel:
    """The value now, or with `shown`, that legend of each series."""
    mode = style.BigValueTextMode.NAME if shown else style.BigValueTextMode.VALUE
    return (
        _panel(stat.Panel(), title, about, unit, steps)
        .with_target(_query("A", query).legend_format(shown or title).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .graph_mode(style.BigValueGraphMode.NONE)
        .text_mode(mode)
        .span(4)
        .height(4)
    )


def graph(
    title: str,
    about: str,
    unit: str,
    queries: dict[str, str],
    threshold: float | None = None,
    stacked: bool = False,
    link: dashboard.DashboardLink | None = None,
) -> timeseries.Panel:
    """{legend: query} over time, with a line at `threshold`. "threshold" is drawn as one too."""
    panel = (
        _panel(
            timeseries.Panel(), title, about, unit, red_from(threshold) if threshold else NEUTRAL
        )
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(style.TooltipDisplayMode.MULTI)
            .sort(style.SortOrder.DESCENDING)
        )
        .span(12)
        .height(8)
    )
    for reference, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(reference, query).legend_format(legend).range())
        if legend == "threshold":
            dashed = _settings(
                {
                    "color": {"mode": "fixed", "fixedColor": "red"},
                    "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
                }
            )
            panel.override_by_query(reference, dashed)
    if threshold:
        mode = style.GraphThresholdsStyleMode.DASHED
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(mode)).axis_soft_max(
            threshold
        )
    if link:
        panel.data_links([link])
    if stacked:
        panel.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL)).fill_opacity(70)
    return panel


def against_range(
    title: str, about: str, value: str, expected: str, low: str, high: str
) -> timeseries.Panel:
    """A value over time, with the expected one dashed, and the range between two ends shaded."""
    queries = {"value": value, "expected": expected, "low": low, "high": high}
    grey = {"color": {"mode": "fixed", "fixedColor": "gray"}}
    end = grey | {"custom.lineWidth": 0}
    looks: dict[str, dict[str, Any]] = {
        "expected": grey | {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}},
        "low": end,
        "high": end | {"custom.fillBelowTo": "low", "custom.fillOpacity": 20},
    }
    panel = graph(title, about, "none", queries)
    for name, look in looks.items():
        panel.override_by_name(name, _settings(look))
    return panel


def listing(
    title: str,
    about: str,
    columns: dict[str, tuple[str, str, Steps]],
    links: dict[str, dashboard.DashboardLink] | None = None,
) -> table.Panel:
    """A row for each set of labels, sorted by the first two of {heading: (query, unit, steps)}.

    `links` are by label.
    """
    panel = _panel(table.Panel(), title, about, "none", NEUTRAL).span(12).height(8)
    headings = {"Value": next(iter(columns))}  # what Grafana calls it when one query answers
    for reference, (heading, column) in zip(ascii_uppercase, columns.items(), strict=False):
        query, unit, steps = column
        panel.with_target(_query(reference, query).format(PromQueryFormat.TABLE).instant())
        headings[f"Value #{reference}"] = heading
        look: dict[str, Any] = {"unit": unit}
        if steps != NEUTRAL:
            look["thresholds"] = _thresholds(steps).build()
            look["custom.cellOptions"] = {"type": "color-text"}
        panel.override_by_name(heading, _settings(look))
    for label, link in (links or {}).items():
        panel.override_by_name(label, _settings({"links": [link.build()]}))
    organize = {"excludeByName": {"Time": True}, "renameByName": headings}
    return (
        panel.with_transformation(DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(DataTransformerConfig(id_val="organize", options=organize))
        .sort_by(
            [common.TableSortByFieldState().display_name(by).desc(True) for by in [*columns][:2]]
        )
    )


def _panel(panel: Any, title: str, about: str, unit: str, steps: Steps) -> Any:
    panel.title(title).description(about).unit(unit).thresholds(_thresholds(steps))
    return panel.datasource(SOURCE)


def _query(reference: str, query: str) -> prometheus.Dataquery:
    target = prometheus.Dataquery().ref_id(reference).expr(scoped(query)).datasource(SOURCE)
    return target.editor_mode(QueryEditorMode.CODE)


def _thresholds(steps: Steps) -> dashboard.ThresholdsConfig:
    levels = [Threshold(value=value, color=colour) for value, colour in steps.items()]
    return dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(levels)


def _settings(values: dict[str, Any]) -> list[DynamicConfigValue]:
    return [DynamicConfigValue(id_val=name, value=value) for name, value in values.items()]
