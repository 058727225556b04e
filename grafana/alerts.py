"""The alert rules. Each has a section of its own name in docs/runbook.md."""

from typing import Any

from grafana.queries import gained, scoped, silence_in_limits
from grafana.site import DEFAULT

_CELL_BOARD = "ranwatch-cell?var-cell={{ $labels.cell | urlquery }}"
# %q quotes a name as PromQL does.
_BLAME = scoped(
    "{{ range query (printf `max by (kpi) (ranwatch_blamed_kpi_expected{cell=%q})` $labels.cell)"
    ' | sortByLabel "kpi" }}{{ .Labels.kpi }} '
    "{{ range query (printf `max(ranwatch_blamed_kpi_observed{cell=%q, kpi=%q})`"
    " $labels.cell .Labels.kpi) }}{{ .Value }}{{ end }}, expected {{ .Value }}. {{ end }}"
)
# The timestamp shows an incident that opened and closed between two scrapes. It is looked at for
# longer than a scrape interval and an evaluation interval of a minute each.
_IN_AN_INCIDENT = (
    "topk by (cell) (1, max by (cell, severity) (ranwatch_open_cell_incidents)) or on (cell) "
    "time() - max by (cell, severity) "
    "(topk by (cell) (1, ranwatch_cell_incident_timestamp_seconds)) < 150"
)
# An alert with other labels would be a second page. So one that fires keeps its first severity,
# and goes on while the cell changes owner.
_STILL_PAGED = (
    'max by (cell, severity) (ALERTS{alertname="RanwatchCellIncident"}) and on (cell) '
    f"({_IN_AN_INCIDENT} or "
    "last_over_time(ranwatch_open_cell_incidents[2m]) unless on (cell) ranwatch_open_incidents)"
)
# When the first cell of a dead feed passes its limit of 3 periods, the others have missed 2.
# A cell that may be silent, as in maintenance, has no limit and says nothing of the feed.
_ALL_ARE_LATE = (
    f"min({silence_in_limits()} unless on (cell) ranwatch_silence_limit_seconds == Inf) > 0.6"
)
_INPUT_DELETED = 'ranwatch_fresh_starts_total{cause="input_deleted"}'
_THROUGH_RESTARTS = {"keep_firing_for": "2m"}  # a cell's gauges are missing while it changes owner


def _of_incident(metric: str, text: str, order: str = "cell") -> str:
    """`text` for each of a gauge's series, from the worker that saw the cell's incident last."""
    latest = "topk by (cell) (1, ranwatch_incident_seen_timestamp_seconds{cell=%[1]q})"
    query = scoped(f"ranwatch_incident_{metric} and on (cell, instance) {latest}")
    query = query.replace("}", ", cell=%[1]q}", 1)
    series = f'query (printf `{query}` $labels.cell) | sortByLabel "{order}"'
    return "{{ range " + series + " }}" + text + "{{ end }}"


# NaN is the one value that differs from itself.
_SUMMARY = _of_incident(
    "text",
    '{{ .Labels.text }}{{ if eq .Value .Value }}{{ printf "%.6g" .Value }}{{ end }}',
    "part",
)
# A template has no integers. With a 33rd bit, the float prints as 0x1.HHHHHHHHp+32.
_ID_DIGITS = '{{ printf "%.8x" .Value | reReplaceAll "^0x1.|p.32$" "" }}'
_INCIDENT = {
    "cause": _of_incident("seen_timestamp_seconds", "{{ .Labels.cause }}"),
    "severity": _of_incident("seen_timestamp_seconds", "{{ .Labels.severity }}"),
    "ues": _of_incident("ues", '{{ printf "%.0f" .Value }}'),
    "incident": f"{DEFAULT.console_url}/incidents/" + _of_incident("id + 2^32", _ID_DIGITS, "half"),
}


def _rule(
    name: str,
    severity: str | None,
    query: str,
    lasting: str,
    summary: str,
    board: str,
    /,
    **more: str,
) -> dict[str, Any]:
    """With no `severity`, the query gives that label."""
    return {
        "alert": f"Ranwatch{name}",
        "expr": scoped(query),
        "for": lasting,
        **({"labels": {"severity": severity}} if severity else {}),
        "annotations": {
            "summary": summary,
            **more,
            "dashboard": f"{DEFAULT.grafana_url}/d/{board}",
            "runbook": f"{DEFAULT.runbook_url}#ranwatch{name.lower()}",
        },
    }


def _of_retrain(name: str, query: str, lasting: str, summary: str) -> dict[str, Any]:
    """`ranwatch retrain` is a job of its own, or the rules for workers would apply to it."""
    rule = _rule(name, "warning", query, lasting, summary, "ranwatch-pipeline")
    return rule | {"expr": rule["expr"].replace('job="ranwatch"', 'job="ranwatch-retrain"')}


RULES = [
    _rule(
        "CellIncident",
        None,
        f"({_STILL_PAGED} or on (cell) ({_IN_AN_INCIDENT})) "
        "unless on (cell) ranwatch_in_maintenance == 1",
        "0s",
        "Cell {{ $labels.cell }} has an incident. " + _SUMMARY,
        _CELL_BOARD,
        description=_BLAME,
        **_INCIDENT,
    ),
    _rule(
        "CellSilent",
        "critical",
        "min by (cell) (ranwatch_silent_seconds) and on (cell) "
        f'ranwatch_open_incidents{{scope="outage"}} > 0 and on (cell) {silence_in_limits()} > 1 '
        f"unless on () {_ALL_ARE_LATE}",
        "1m",
        "Cell {{ $labels.cell }} has sent nothing for {{ $value | humanizeDuration }}.",
        _CELL_BOARD,
        description=_SUMMARY,
        **_INCIDENT,
    )
    | _THROUGH_RESTARTS,
    _rule(
        "FeedSilent",
        "critical",
        f"min(ranwatch_silent_seconds) and {_ALL_ARE_LATE} and max({silence_in_limits()}) > 1",
        "1m",
        "No cell has sent anything for {{ $value | humanizeDuration }}.",
        "ranwatch-network",
    )
    | _THROUGH_RESTARTS,
    _rule(
        "WorkerDown",
        "critical",
        "up == 0 or absent(up)",
        "1m",
        "{{ with $labels.instance }}Worker {{ . }} does not answer."
        "{{ else }}No worker can be found.{{ end }}",
        "ranwatch-pipeline",
    ),
    _rule(
        "WorkerNotReady",
        "critical",
        "ranwatch_ready == 0 unless ranwatch_waiting_for_model or ranwatch_healthy == 0",
        "2m",
        "Worker {{ $labels.instance }} is running but not working.",
        "ranwatch-pipeline",
    ),
    _rule(
        "WorkerRestarting",
        "critical",
        # Each restart begins the waits of the two rules above again.
        "changes(process_start_time_seconds[15m]) >= 3",
        "0s",
        "Worker {{ $labels.instance }} has restarted {{ $value }} times in 15 minutes.",
        "ranwatch-pipeline",
    ),
    _rule(
        "InputDeleted",
        "critical",
        f"sum({gained(_INPUT_DELETED, '15m', 900)}) > 0",
        "0s",
        "Kafka deleted input before it was read.",
        "ranwatch-pipeline",
    ),
    _rule(
        "LagGrowing",
        "warning",
        "sum(ranwatch_lag_messages) > 1000 > sum(ranwatch_lag_messages offset 2m)",
        "5m",
        "The workers are {{ $value | humanize }} messages behind, and the lag is growing.",
        "ranwatch-pipeline",
    ),
    _rule(
        "DeadLetters",
        "warning",
        f"sum by (cause) ({gained('ranwatch_dead_letters_total', '5m', 300)}) > 0",
        "0s",
        "Messages were refused: {{ $labels.cause }}.",
        "ranwatch-pipeline",
    ),
    _rule(
        "Drift",
        "warning",
        # One cell may well be unlike those of training: its baselines allow for that.
        "avg by (kpi) (ranwatch_drift_ratio unless on (cell) ranwatch_in_maintenance == 1) > 0.2",
        "15m",
        "{{ $value | humanizePercentage }} of {{ $labels.kpi }} is outside its training range.",
        "ranwatch-pipeline",
    ),
    _rule(
        "TopicUnusable",
        "warning",
        "max by (topic) (ranwatch_topic_unusable) == 1",
        "1m",
        "The workers run without topic {{ $labels.topic }}: the topic or its ACL is missing.",
        "ranwatch-pipeline",
    ),
    _rule(
        "ModelRefused",
        "warning",
        "ranwatch_model_refused == 1",
        "1m",
        "Worker {{ $labels.instance }} refuses the new bundle, and runs the old one.",
        "ranwatch-pipeline",
    ),
    _rule(
        "NoModel",
        "warning",
        "max(ranwatch_waiting_for_model) == 1",
        "15m",
        "A worker has no model yet, so it watches nothing.",
        "ranwatch-pipeline",
    ),
    _of_retrain(
        "RetrainRejected",
        "max by (reason) (ranwatch_retrain_rejected) == 1",
        "0s",
        "The last candidate was worse than the live model, which stays: {{ $labels.reason }}.",
    ),
    _of_retrain(
        "RetrainFailing",
        "min(up) == 0 or max(ranwatch_retrain_failed) == 1 or min(ranwatch_retrain_connected) == 0",
        "15m",
        "ranwatch retrain is down, cannot read the feed, or failed in its last training.",
    ),
]
