"""Situations for `promtool test rules`, as functions of time, to be scraped at any interval."""

import json
from dataclasses import dataclass, field
from urllib.parse import quote_plus

from msgspec.structs import replace

from grafana.queries import gained, scoped
from grafana.site import DEFAULT
from ranwatch.events import Blame, Incident
from ranwatch.metrics.incidents import families

HOUR = 3600
RETRAIN = "ranwatch-retrain"
RETRAIN_FAILING = "ranwatch retrain is down, cannot read the feed, or failed in its last training."
ODD = 'a "b" & c'


def series(name, job="ranwatch", instance="w", **labels):
    name = name if name.startswith(("up", "process_")) else f"ranwatch_{name}"
    labels |= {"job": job, "instance": instance}
    return name + "{" + ", ".join(f"{key}={json.dumps(it)}" for key, it in labels.items()) + "}"


def during(start, stop, value=1, otherwise=None):
    return lambda t: value if start <= t < stop else otherwise


def cell(name, stops=None, limit=60, returns=10**9, away=(0, 0), instance="w"):
    """The gauges of a cell that `stops` at some time. They are missing while its worker is away."""

    def gauge(value):
        def at(t):
            silent = t - stops if stops is not None and stops <= t < returns else 0
            return None if away[0] <= t < away[1] else value(silent)

        return at

    labels = {"cell": name, "instance": instance}
    return {
        series("silent_seconds", **labels): gauge(lambda silent: silent),
        series("silence_limit_seconds", **labels): gauge(lambda _: limit),
        series("open_incidents", scope="outage", **labels): gauge(lambda s: int(s > limit)),
    }


def alert(name, summary, severity, more=None, **labels):
    board = "ranwatch-network" if name == "FeedSilent" else "ranwatch-pipeline"
    if "cell" in labels:
        board = f"ranwatch-cell?var-cell={quote_plus(labels['cell'])}"
    notes = {
        "summary": summary,
        "dashboard": f"{DEFAULT.grafana_url}/d/{board}",
        "runbook": f"docs/runbook.md#ranwatch{name.lower()}",
    } | (more or {})
    return name, {"exp_labels": labels | {"severity": severity}, "exp_annotations": notes}


def of_worker(name, summary, severity):
    return alert(name, summary, severity, job="ranwatch", instance="w")


@dataclass
class Case:
    name: str
    inputs: dict  # by series: its value at each second, or None while it is not exported
    firing: dict  # by minute: every alert that fires then
    values: list = field(default_factory=list)  # of queries: (query, minute, value)

    def for_promtool(self, seconds):
        inputs = {series("up"): lambda _: 1} | self.inputs
        times = range(0, 60 * max(self.firing) + 1, seconds)
        names = {name for found in self.firing.values() for name, _ in found}

        def samples(value):
            return " ".join("stale" if value(t) is None else str(value(t)) for t in times)

        def check(query, minute, value):
            found = [{"labels": "{}", "value": value}]
            return {"expr": query, "eval_time": f"{minute}m", "exp_samples": found}

        count = 'count(ALERTS{alertstate="firing"}) or vector(0)'
        return {
            "name": self.name,
            "interval": f"{seconds}s",
            "input_series": [{"series": it, "values": samples(f)} for it, f in inputs.items()],
            "alert_rule_test": [
                {
                    "alertname": f"Ranwatch{name}",
                    "eval_time": f"{minute}m",
                    "exp_alerts": [expected for it, expected in found if it == name],
                }
                for minute, found in self.firing.items()
                for name in sorted(names)
            ],
            "promql_expr_test": [
                *(check(count, minute, len(found)) for minute, found in self.firing.items()),
                *(check(scoped(query), *rest) for (query, *rest) in self.values),
            ],
        }


def exported(event, start, stop, instance="w", closed=HOUR):
    """The gauges that a worker shows of an incident between two times."""
    gauges = {}
    for family in families({event.cell: (event, 0)}):
        for name, labels, value, *_ in family.samples:
            key = series(name.removeprefix("ranwatch_"), instance=instance, **labels)
            gauges[key] = during(start, stop, value)
            if name.endswith("timestamp_seconds"):
                gauges[key] = lambda t: min(t, closed) if start <= t < stop else None
    return gauges


def in_turn(*parts):
    """Joins gauges that are exported at different times."""

    def joined(key):
        values = [part[key] for part in parts if key in part]
        return lambda t: next((value(t) for value in values if value(t) is not None), None)

    return {key: joined(key) for part in parts for key in part}


def told(event):
    if event is None:
        return dict.fromkeys(("cause", "severity", "ues"), "") | {"incident": INCIDENT_PAGE}
    link = INCIDENT_PAGE + event.id
    return {
        "cause": event.cause,
        "severity": event.severity,
        "ues": str(event.ues),
        "incident": link,
    }


def incident(name, severity, event=None, kpis=""):
    summary = f"Cell {name} has an incident. {event.summary if event else ''}"
    return alert("CellIncident", summary, severity, told(event) | {"description": kpis}, cell=name)


def silent(name, duration, event=None):
    notes = told(event) | {"description": event.summary if event else ""}
    summary = f"Cell {name} has sent nothing for {duration}."
    return alert("CellSilent", summary, "critical", notes, cell=name)


def feed_silent(duration):
    return alert("FeedSilent", f"No cell has sent anything for {duration}.", "critical")


def refused(cause):
    return alert("DeadLetters", f"Messages were refused: {cause}.", "warning", cause=cause)


INCIDENT_PAGE = "http://127.0.0.1:8480/incidents/"
JAMMED = Incident(
    id="00ab03cdffffffff",
    event="open",
    ts=0,
    since=0,
    cell=ODD,
    ue=None,
    severity="major",
    score=1.5,
    ues=3,
    kpis=[Blame("sinr", 3.1, 18.4)],
    model="m",
    cause="interference",
    summary='Probable interference: "a" 1 is -3.1 (expected 18.4), and b is 9% of c (expected 0%).',
)
WORSE = replace(
    JAMMED,
    severity="critical",
    ues=1200,
    cause="no_traffic",
    summary="The cell carries far less than usual: volume is 1.2e+06 (expected 1.27e+11).",
)
OUTAGE = replace(
    WORSE,
    id="1000000000000000",
    cell="dead",
    cause="outage",
    summary="Probable outage: the cell has stopped reporting, and it had 3 UEs.",
)
LONG_AGO = {series("process_start_time_seconds"): lambda _: -HOUR}
DELETED = alert("InputDeleted", "Kafka deleted input before it was read.", "critical")

CASES = [
    Case(
        "a cell's incident pages once however it changes, and a UE's or a candidate's does not",
        {
            series("open_cell_incidents", cell=ODD, severity="major"): during(50, 170),
            series("open_cell_incidents", cell=ODD, severity="critical"): during(170, 290),
            series("cell_incident_timestamp_seconds", cell=ODD, severity="major"): during(
                50, 290, 50
            ),
            series("blamed_kpi_observed", cell=ODD, kpi="sinr"): during(50, 500, 3.1),
            series("blamed_kpi_expected", cell=ODD, kpi="sinr"): during(50, 500, 18.4),
            series("open_incidents", cell="c2", scope="ue"): lambda _: 1,
            series("open_cell_incidents", "candidate", cell="c3", severity="major"): lambda _: 1,
        }
        | in_turn(exported(JAMMED, 50, 170), exported(WORSE, 170, 890, closed=290)),
        {
            0: [],
            1: [incident(ODD, "major", JAMMED, "sinr 3.1, expected 18.4. ")],
            3: [incident(ODD, "major", WORSE, "sinr 3.1, expected 18.4. ")],
            7: [],
        },
    ),
    Case(
        "an incident goes on paging as one, while its cell moves to another worker",
        {
            series("open_cell_incidents", cell=ODD, severity="major"): during(50, 250),
            series("open_cell_incidents", instance="v", cell=ODD, severity="critical"): during(
                330, HOUR
            ),
        }
        | exported(JAMMED, 50, 650, closed=50)
        | exported(WORSE, 330, HOUR, "v"),
        {5: [incident(ODD, "major", JAMMED)], 7: [incident(ODD, "major", WORSE)]},
    ),
    Case(
        "a cell in maintenance does not page, and an accepted incident stops at once",
        {
            series("cell_incident_timestamp_seconds", cell="worked on"): during(50, 650, 50),
            series("in_maintenance", cell="worked on"): during(0, 55, 0, 1),
            series("open_cell_incidents", cell="c", severity="minor"): during(50, 110),
            series("open_incidents", cell="c", scope="cell"): during(50, 110, 1, 0),
        },
        {1: [incident("c", "minor")], 2: []},
    ),
    Case(
        "an incident between two scrapes pages, even in a cell that was never scraped before",
        {
            series("cell_incident_timestamp_seconds", cell="c", severity="minor"): during(
                65, 665, 65
            )
        },
        {1: [], 2: [incident("c", "minor")], 3: [incident("c", "minor")], 4: []},
    ),
    Case(
        "a dead cell pages once, through a restart of its worker, until it returns",
        cell("dead", 60, returns=600, away=(310, 370))
        | cell("alive", away=(310, 370))
        | exported(OUTAGE, 120, 1200, closed=600),
        {2: [], 5: [silent("dead", "4m 0s", OUTAGE)], 7: [silent("dead", "6m 0s", OUTAGE)], 13: []},
    ),
    Case(
        "an hourly cell pages after three periods",
        cell("hourly", 0, 3 * HOUR) | cell("alive"),
        {179: [], 183: [silent("hourly", "3h 3m 0s")]},
    ),
    Case(
        "a cell that reports to another worker now is not silent",
        cell("moved", 60) | cell("moved", instance="other") | cell("alive"),
        {6: []},
    ),
    Case(
        "all cells silent at once is one alert about the feed",
        cell("a", 60) | cell("b", 62) | cell("c", 60, instance="other"),
        {2: [], 5: [feed_silent("3m 58s")]},
    ),
    Case(
        "a cell that is silent in maintenance raises nothing, and hides no dead feed",
        cell("worked on", 0, float("inf")) | cell("a", 360) | cell("b", 362),
        {5: [], 10: [feed_silent("3m 58s")]},
    ),
    Case(
        "so it is with hourly cells that report at different minutes",
        cell("a", 0, 3 * HOUR) | cell("b", 3540, 3 * HOUR),
        {179: [], 183: [feed_silent("2h 4m 0s")], 245: [feed_silent("3h 6m 0s")]},
    ),
    Case(
        "with Kafka away the worker pages, and its cells do not",
        {
            series("ready"): during(0, 60, 1, 0),
            series("last_seen_timestamp_seconds", cell="c"): lambda _: 0,
        }
        | cell("c"),
        {
            2: [],
            8: [of_worker("WorkerNotReady", "Worker w is running but not working.", "critical")],
        },
    ),
    Case(
        "a worker that does not answer pages, and so does having none",
        {
            series("up"): lambda t: None if t >= 180 else int(t < 60),
            series("up", "candidate"): during(0, 180, 0, 1),
        },
        {
            1: [],
            2: [of_worker("WorkerDown", "Worker w does not answer.", "critical")],
            5: [alert("WorkerDown", "No worker can be found.", "critical", job="ranwatch")],
        },
    ),
    Case(
        "a worker in a crash loop pages, and one restart does not",
        {
            series("up"): lambda t: int(t % 120 < 100),
            series("process_start_time_seconds"): lambda t: t - t % 120 if t % 120 < 100 else None,
            series("process_start_time_seconds", instance="once"): during(0, 100, 0, 100),
        },
        {
            5: [],
            7: [
                of_worker(
                    "WorkerRestarting", "Worker w has restarted 3 times in 15 minutes.", "critical"
                )
            ],
        },
    ),
    Case(
        "input that is deleted under a running worker pages",
        LONG_AGO
        | {
            series("fresh_starts_total", cause="input_deleted"): during(0, 100, 0, 1),
            series("fresh_starts_total", cause="offsets_reset"): during(0, 30, 0, 1),
        },
        {1: [], 2: [DELETED], 18: []},
    ),
    Case(
        "so does input that a worker finds deleted before its first scrape",
        {
            series("process_start_time_seconds"): during(70, HOUR, 65),
            series("fresh_starts_total", cause="input_deleted"): during(70, HOUR, 3),
        },
        {1: [], 2: [DELETED], 18: []},
    ),
    Case(
        "lag warns while it grows and not while it drains",
        {series("lag_messages", partition="0"): lambda t: min(150 * t, 140_000 - 80 * t)},
        {
            8: [
                alert(
                    "LagGrowing",
                    "The workers are 72k messages behind, and the lag is growing.",
                    "warning",
                )
            ],
            15: [],
        },
    ),
    Case(
        "a minute of dead letters warns, and old ones do not",
        LONG_AGO
        | {
            series("dead_letters_total", cause="late"): lambda t: min(max(t - 70, 0), 60),
            series("dead_letters_total", cause="no_key"): lambda _: 500,
        },
        {1: [], 3: [refused("late")], 9: []},
    ),
    Case(
        "what was counted before the first scrape warns, and shows on the panels",
        {
            series("process_start_time_seconds"): during(70, HOUR, 65),
            series("dead_letters_total", cause="late"): during(70, HOUR, 500),
            series("incidents_total", cell="new"): during(590, HOUR, 2),
        },
        {1: [], 2: [refused("late")], 13: []},
        [
            (f"sum({gained('ranwatch_dead_letters_total', '15m', 900)})", 8, 500),
            (f"sum({gained('ranwatch_incidents_total', '2m', 120)})", 10, 2),
            (f"sum({gained('ranwatch_incidents_total', '2m', 120)})", 13, 0),
        ],
    ),
    Case(
        "lasting drift warns and names its KPI, and that of a short time or one cell does not",
        {
            series("drift_ratio", cell=f"c{number}", kpi=kpi): value
            for number in range(6)
            for kpi, value in {
                "sinr": lambda _: 0.4,
                "delay": during(0, 540, 0.01, 0.4),
                "rsrp": during(0, HOUR, int(number == 0)),
            }.items()
        },
        {16: [alert("Drift", "40% of sinr is outside its training range.", "warning", kpi="sinr")]},
    ),
    Case(
        "a topic that cannot be used warns once for all workers",
        {series("topic_unusable", instance=name, topic="t"): during(0, 300, 1, 0) for name in "vw"},
        {
            2: [
                alert(
                    "TopicUnusable",
                    "The workers run without topic t: the topic or its ACL is missing.",
                    "warning",
                    topic="t",
                )
            ],
            6: [],
        },
    ),
    Case(
        "a refused bundle warns",
        {series("model_refused"): during(0, 60, 0, 1)},
        {
            1: [],
            2: [
                of_worker(
                    "ModelRefused",
                    "Worker w refuses the new bundle, and runs the old one.",
                    "warning",
                )
            ],
        },
    ),
    Case(
        "a worker that waits for its first model warns late, and pages nobody",
        {series("waiting_for_model"): during(0, 1200), series("ready"): during(0, 1200, 0, 1)},
        {
            5: [],
            16: [alert("NoModel", "A worker has no model yet, so it watches nothing.", "warning")],
            22: [],
        },
    ),
    Case(
        "a rejected candidate warns with its reason, until one is accepted",
        {
            series("retrain_rejected", RETRAIN, reason="fewer_faults"): during(60, 300, 1, 0),
            series("retrain_rejected", RETRAIN, reason="more_false_pages"): lambda _: 0,
        },
        {
            0: [],
            2: [
                alert(
                    "RetrainRejected",
                    "The last candidate was worse than the live model, which stays: fewer_faults.",
                    "warning",
                    reason="fewer_faults",
                )
            ],
            6: [],
        },
    ),
    *(
        Case(
            f"retrain warns, and no worker's alert fires, when its {name} is {bad}",
            {series(name, RETRAIN, "r"): during(0, 1200, bad, 1 - bad)},
            {10: [], 16: [alert("RetrainFailing", RETRAIN_FAILING, "warning")], 21: []},
        )
        for name, bad in (("up", 0), ("retrain_failed", 1), ("retrain_connected", 0))
    ),
]
