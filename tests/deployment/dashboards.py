"""Sends the committed dashboards' queries to Prometheus, as Grafana would."""

import json
import math
import re
import time

from tests.servers.process import ROOT

BOARDS = {
    path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/dashboards/*"))
}


def queries(name):
    """(title, query, how) for each variable and each target of a panel."""
    for variable in BOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            yield variable["name"], variable["query"], "values"
    for panel in BOARDS[name]["panels"]:
        for target in panel["targets"]:
            yield panel["title"], target["expr"], "instant" if target["instant"] else "range"


def answer(prometheus, query, how, cell):
    """A variable's values, or the labels of each series that has a number to draw."""
    escaped = re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", cell)  # Grafana's `regex` format
    query = query.replace("$__rate_interval", "20s").replace("$__range_s", "900")
    query = query.replace("$__range", "900s").replace("${kpi:regex}", ".+")
    assert "$" not in query.replace("${cell:regex}", ""), query
    query, now = query.replace("${cell:regex}", escaped), time.time()
    if how == "values":
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return prometheus.api(f"label/{label}/values", **{"match[]": selector})
    if how == "instant":
        return [labels for labels, value in prometheus.query(query) if math.isfinite(value)]
    result = prometheus.api("query_range", query=query, start=now - 60, end=now, step=1)["result"]
    return [s["metric"] for s in result if any(math.isfinite(float(v)) for _, v in s["values"])]


def empty_panels(prometheus, cell):
    return {
        f"{name}: {title}"
        for name in BOARDS
        for title, query, how in queries(name)
        if not answer(prometheus, query, how, cell)
    }
