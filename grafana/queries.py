"""What every query shares."""

import re

from ranwatch.metrics.incidents import SUMMARY_PARTS

# Grafana escapes a value for a regular expression, and PromQL takes a string in backticks as it
# is. Its default escaping would let a quote in a cell's name end the string.
_THIS_CELL = "cell=~`${cell:regex}`"
_THIS_KPI = "kpi=~`${kpi:regex}`"


def scoped(query: str) -> str:
    """Holds each metric to the job `ranwatch`, so that a candidate worker shows and pages nowhere.

    THIS_CELL stands for the cell that is chosen on the dashboard, and THIS_KPI for a panel's KPI.
    """
    query = re.sub(
        r"\b(ranwatch_\w+|process_\w+|up)\b(\{)?",
        lambda metric: metric[1] + '{job="ranwatch"' + (", " if metric[2] else "}"),
        query,
    )
    return query.replace("THIS_CELL", _THIS_CELL).replace("THIS_KPI", _THIS_KPI)


def rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def quantiles(histogram: str, only: str = "") -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket{only}", "le")
    return {
        name: f"histogram_quantile({share}, {buckets})"
        for name, share in {"median": 0.5, "95%": 0.95, "99%": 0.99}.items()
    }


def anomalous(only: str = "", by: str = "") -> str:
    records = rate(f"ranwatch_records_total{only}", by)
    return f"{rate(f'ranwatch_anomalies_total{only}', by)} / ({records} > 0)"


def open_incidents(scope: str) -> str:
    return f'sum by (cell) (ranwatch_open_incidents{{scope="{scope}"}})'


def silence(only: str = "") -> str:
    return f"round(time() - max by (cell) (ranwatch_last_seen_timestamp_seconds{only}))"


def silence_in_limits() -> str:
    """Each cell's silence as a multiple of its own limit, which follows its period."""
    return "min by (cell) (ranwatch_silent_seconds / ranwatch_silence_limit_seconds)"


def gained(counter: str, window: str, seconds: str | int) -> str:
    """`increase`, with what a series had counted before its first scrape.

    That is its whole value, if its worker started within the window or did not have it before.
    """
    increase = f"increase({counter}[{window}])"
    new = (
        f"({counter} and on (instance) time() - process_start_time_seconds < {seconds} or "
        f"({counter} unless {counter} offset {window}) and on (instance) up offset {window} == 1)"
    )
    return f"({new} > {increase} or {increase} or {new})"


def latest_incident(only: str = "") -> tuple[str, str]:
    """When each cell's latest incident was last open, and its UEs.

    Both have the labels cell, cause, severity and summary. The summary is put together from its
    parts: `count_values` turns a figure into a label.
    """
    query = f"topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{only})"
    for part in range(SUMMARY_PARTS):
        figure = f'count_values without () ("figure", ranwatch_incident_text{{part="{part}"}})'
        figure = f'label_replace({figure}, "figure", "", "figure", "NaN")'
        words = f'label_join({figure}, "part{part}", "", "text", "figure")'
        query += f" * on (cell, instance) group_left (part{part}) {words}"
    parts = ", ".join(f'"part{part}"' for part in range(SUMMARY_PARTS))
    seen = f'label_join({query}, "summary", "", {parts})'
    ues = f"0 * {seen} + on (cell, instance) group_left () ranwatch_incident_ues"
    labels = "cell, cause, severity, summary"
    return f"max by ({labels}) ({seen})", f"max by ({labels}) ({ues})"
