"""Gathers what each page shows, from one consistent view of the store."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

from ranwatch import actions
from ranwatch.actions import Action
from ranwatch.console import figures, history, regimes, states
from ranwatch.console.follower import Status
from ranwatch.console.queries import OpenIncident, Queries, Search
from ranwatch.errors import BundleError, RanwatchError
from ranwatch.events import Cause, Incident, Severity
from ranwatch.settings import KafkaSettings

_SEVERITIES, _STATES = get_args(Severity), get_args(states.State)
_MOST_OPEN = 10
_MOST_CELLS = 48
_MOST_RELATED = 5
_MOST_UES = 200
_MOST_ACTIONS = 200
_PAGE = 50  # rows
_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_SPANS = {
    "10min": 10 * _MINUTE,
    "1h": _HOUR,
    "6h": 6 * _HOUR,
    "24h": _DAY,
    "7d": 7 * _DAY,
    "30d": 30 * _DAY,
}

Query = Mapping[str, str]


class BadRequest(RanwatchError):
    """An address or a form has a value that cannot be used."""


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


class View:
    """The network at one moment. The templates call it too."""

    def __init__(
        self, queries: Queries, status: Status, given: list[Action], kafka: KafkaSettings
    ) -> None:
        self.queries = queries
        self.status = status
        self.all_actions = given
        self.control_topic = kafka.control_topic
        self.now = actions.now_ms()
        self.cells = queries.cells()
        self.notice = states.notice(status, self.cells.values(), kafka, self.now)
        self.undone = actions.undone(given)
        self.in_force = {action.id: action for action in actions.in_force(given, self.now)}
        self.answers = {(it.kind, it.incident): it for it in self.in_force.values()}

    @cached_property
    def open(self) -> list[OpenIncident]:
        return self.queries.open()

    @cached_property
    def states(self) -> dict[str, states.CellState]:
        given = self.in_force.values()
        return states.cell_states(self.cells, self.open, given, self.now, not self.notice)

    @property
    def latest_ts(self) -> int | None:
        """The records' time in the summary that arrived last."""
        newest = max(self.cells.values(), key=lambda it: (it.published, it.ts), default=None)
        return newest and newest.end

    def end(self, incident: Incident) -> int:
        """The incident's end so far, in the records' time.

        A silent cell's time stands still, so the time passed by the wall clock is added.
        """
        cell = self.cells.get(incident.cell)
        if incident.event == "close" or cell is None:
            return incident.ts
        silent_ms = self.now - cell.published if incident.is_outage else 0
        return max(incident.ts, cell.end + silent_ms)

    def answer(self, kind: actions.Kind, incident: Incident) -> Action | None:
        """The action of this kind that is in force for the incident."""
        return self.answers.get((kind, incident.id))


def network(view: View, query: Query) -> Page:
    def urgency(it: OpenIncident) -> tuple[bool, bool, int, int]:
        is_acknowledged = ("acknowledge", it.id) in view.answers
        return it.of_ue, is_acknowledged, -_SEVERITIES.index(it.severity), -it.since

    # A cell's incident is shown in place of its UEs' incidents.
    leading = [it for it in view.open if not (it.of_ue and view.states[it.cell].incident)]
    leading.sort(key=urgency)
    state, name = _choice(query, "state", _STATES), query.get("name", "").strip()
    cells = [
        cell
        for cell in view.states.values()
        if state in ("", cell.state) and name.casefold() in cell.name.casefold()
    ]
    cells.sort(key=lambda cell: (_STATES.index(cell.state), _natural(cell.name)))
    values = {
        "counts": Counter(cell.state for cell in view.states.values()),
        "open": view.queries.numbered(it.number for it in leading[:_MOST_OPEN]),
        "of_cells": sum(not it.of_ue for it in leading),
        "of_ues": sum(it.of_ue for it in leading),
        "causes": Counter(it.cause for it in leading if not it.of_ue).most_common(),
        "closed": view.queries.incidents(Search(state="closed", scope="cells"), _MOST_RELATED),
        "cells": cells if "all" in query else cells[:_MOST_CELLS],
        "matching": len(cells),
        "state": state,
        "name": name,
    }
    return Page("network.html", values)


def _natural(name: str) -> list[str]:
    """Puts c2 before c10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def incident(view: View, id: str, model: Path | None) -> Page:
    queries = view.queries
    if (found := queries.incident(id)) is None:
        return Page("missing.html", {"kind": "incident", "name": id}, 404)
    end, cell = view.end(found), view.cells.get(found.cell)
    past = queries.kept_history(id)
    if past is None and cell and found.ue is None:
        span = history.window(found.since, end, cell.interval_ms)
        past = queries.history(cell, history.rings(cell.interval_ms), *span)
    members = queries.members(found, _MOST_UES) if found.ue is None else []
    ues: dict[str | None, Incident | None] = {member.ue: member for member in members}
    if found.excerpt:
        ues |= {ue: None for ue in found.excerpt.ues if ue not in ues}
    at_once = Search(scope="cells", other_than_cell=found.cell, start=found.since, end=end)
    earlier = Search(scope="cells", end=found.since - 1)
    alike = earlier._replace(cause=found.cause, other_than_cell=found.cell)
    values = {
        "incident": found,
        "end": end,
        "figures": figures.of_incident(found, past, end),
        "regimes": _regimes(model),
        "ues": ues,
        "parent": found.parent and queries.incident(found.parent),
        "at_once": queries.incidents(at_once, _MOST_RELATED + 1),
        "in_cell": queries.incidents(earlier._replace(exact_cell=found.cell), _MOST_RELATED + 1),
        "alike": queries.incidents(alike, _MOST_RELATED + 1),
        "most": _MOST_RELATED,
        "given": [
            action
            for action in reversed(view.all_actions)
            if action.kind != "undo" and action.cell == found.cell
            if action.incident == id
            or (action.kind == "maintenance" and action.id in view.in_force)
        ],
    }
    return Page("incident.html", values)


def _regimes(model: Path | None) -> dict[tuple[str, int], str]:
    with suppress(BundleError):  # it is being replaced
        return regimes.descriptions(model) if model else {}
    return {}


def cell(view: View, name: str, query: Query) -> Page:
    incidents = view.queries.incidents(Search(exact_cell=name, scope="cells"), _MOST_OPEN)
    of_ues = view.queries.incidents(Search(exact_cell=name, scope="ues"), _MOST_RELATED)
    if not (name in view.states or incidents or of_ues):
        return Page("missing.html", {"kind": "cell", "name": name}, 404)
    values: dict[str, Any] = {
        "cell": view.states.get(name) or states.CellState(name, "unknown", None, None, 0, None),
        "incidents": incidents,
        "of_ues": of_ues,
        "given": [it for it in view.all_actions[::-1] if it.cell == name and it.kind != "undo"][
            :_PAGE
        ],
        "figures": None,
    }
    if latest := view.cells.get(name):
        rings = history.rings(latest.interval_ms)
        spans = [label for label, ms in _SPANS.items() if ms >= 20 * latest.interval_ms]
        longest = max(ring.span_ms for ring in rings)
        spans = [label for label in spans if _SPANS[label] <= 1.25 * longest] or ["30d"]
        span = query["span"] if query.get("span") in spans else spans[0]
        ring = next((it for it in rings if it.span_ms >= _SPANS[span]), rings[-1])
        start = latest.ts - _SPANS[span]
        past = view.queries.history(latest, [ring], start, latest.ts)
        values |= {
            "figures": figures.of_cell(past, latest.ts),
            "spans": spans,
            "span": span,
            "step_ms": ring.step_ms,
            "shaded": view.queries.incidents(
                Search(exact_cell=name, scope="cells", start=start, end=latest.end), _PAGE
            ),
        }
    return Page("cell.html", values)


def search(view: View, query: Query) -> Page:
    found = view.queries.search(parse_search(query, scope="cells"), _PAGE + 1)
    older = None
    if len(found) > _PAGE:
        last = found[_PAGE - 1]
        older = urlencode({**query, "before": f"{last.since}_{last.number}"})
    values = {"found": [it.incident for it in found[:_PAGE]], "query": query, "older": older}
    return Page("search.html", values)


def given_actions(view: View) -> Page:
    given = [action for action in reversed(view.all_actions) if action.kind != "undo"]
    # An acknowledgement stays in force for ever, but matters only while its incident is open.
    open_ids = {it.id for it in view.open}
    current = {
        id
        for id, action in view.in_force.items()
        if action.kind != "acknowledge" or action.incident in open_ids
    }
    values = {
        "current": [action for action in given if action.id in current],
        "past": [action for action in given if action.id not in current][:_MOST_ACTIONS],
    }
    return Page("actions.html", values)


def parse_search(query: Query, scope: str) -> Search:
    """`scope` is the default."""
    before = re.fullmatch(r"(-?\d{1,15})_(\d{1,15})", query.get("before") or f"{10**15 - 1}_0")
    if not before:
        raise BadRequest("`before` is not from a link of the console. Leave it out.")
    scope = _choice(query, "of", ("cells", "ues", "all")) or scope
    return Search(
        cell=query.get("cell", "").strip(),
        exact_cell=query.get("in") or None,
        cause=_choice(query, "cause", get_args(Cause)),
        severity=_choice(query, "severity", _SEVERITIES),
        state=_choice(query, "state", ("open", "closed")),
        scope="" if scope == "all" else scope,
        start=_time(query, "from"),
        end=_time(query, "to"),
        before=(int(before[1]), int(before[2])),
    )


def _choice(query: Query, name: str, choices: tuple[str, ...]) -> str:
    if (value := query.get(name, "")) not in ("", *choices):
        raise BadRequest(f'{name} "{value}" is not one of {", ".join(choices)}.')
    return value


def _time(query: Query, name: str) -> int | None:
    if not (text := query.get(name)):
        return None
    try:
        moment = datetime.fromisoformat(text)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise BadRequest(f'{name} "{text}" is not a time such as 2026-03-25T14:30.') from None
