"""Events as a worker publishes them, and a console to send them to."""

import http.client
import json
import re
import threading
from contextlib import contextmanager
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import msgspec
import numpy as np

from ranwatch.actions import now_ms
from ranwatch.console.ingest import TopicMessage
from ranwatch.console.server import serving
from ranwatch.events import Blame, CellSummary, Excerpt, Incident, KpiSummary
from ranwatch.settings import ConsoleSettings
from tests.commands import RANWATCH
from tests.servers.process import Command, eventually, free_port

START = 1_600_000_000_000  # 2020-09-13 12:26:40, years ago as in a replay
DAY_MS = 86_400_000


def incident(id="a1", event="open", since=START, seconds=10, **fields):
    values = {
        "ts": since + (200 if event == "open" else 1000 * seconds),
        "cell": "c1",
        "ue": None,
        "severity": "critical",
        "score": 3.0,
        "ues": 5,
        "kpis": [Blame("sinr", -4.0, 20.0)],
        "reason": None if event == "open" else "recovered",
        "model": "m",
        "cause": "interference",
        "summary": "sinr fell to -4.",
    }
    return Incident(id=id, event=event, since=since, **values | fields)


def outage(id="o1", event="open", **fields):
    return incident(id, event, kpis=[Blame("reports", None, 5)], cause="outage", **fields)


def excerpt(ues=(), kpis=1, points=20):
    """Half of it is before the incident, in regime 0, and the rest during it, in regime 2."""
    seconds = np.linspace(-9.5, 9.5, points)
    during = seconds > 0
    rows = np.column_stack([seconds, 2 * during, 5 + 40 * during, *[21 - 26 * during] * kpis])
    ranges = np.array([[15, 25]] * kpis, "<f4")
    return Excerpt(rows.astype("<f4").tobytes(), ranges.tobytes(), list(ues))


def summary(second=0, cell="c1", sinr=20.0, **fields):
    values = {
        "ts": START + 1000 * second,
        "interval_ms": 1000,
        "ues": 5,
        "expected_ues": 5.0,
        "score": 0.1 if sinr > 15 else 3.0,
        "learning": False,
        "model": "m",
        "kpis": {"sinr": KpiSummary(sinr, 20.0, 15.0, 25.0)},
    }
    return CellSummary(cell=cell, **values | fields)


def entries(events, first=0, published=None):
    values = (it if isinstance(it, bytes) else msgspec.json.encode(it) for it in events)
    return [
        TopicMessage(0, n, published or now_ms(), value) for n, value in enumerate(values, first)
    ]


def publish(rig, *events, **options):
    for event in events:
        topic = rig.kafka.incidents_topic if isinstance(event, Incident) else rig.kafka.cells_topic
        rig.sender.send(topic, [event.cell], [msgspec.json.encode(event)], **options)
    rig.sender.flush()


class Client:
    def __init__(self, address):
        self.address = address

    def request(self, path, method="GET", form=None, **headers):
        connection = http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=60)
        if form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request(method, path, form and urlencode(form), headers)
        answer = connection.getresponse()
        html = answer.read().decode()
        connection.close()
        text = " ".join(unescape(re.sub(r"<[^>]*>", " ", re.sub("</?bdi>", "", html))).split())
        return SimpleNamespace(status=answer.status, headers=answer.headers, html=html, text=text)

    def post(self, **form):
        return self.request("/actions", "POST", form, Origin=self.address)

    def shows(self, path, words):
        """The page, once it has these words."""
        try:
            return eventually(lambda: words in (page := self.request(path)).text and page)
        except TimeoutError:
            raise AssertionError(f"no {words!r} in: {self.request(path).text}") from None

    def incidents(self, **query):
        return json.loads(self.request(f"/api/incidents?{urlencode(query)}").html)


@contextmanager
def console(kafka, folder, **settings):
    """In this process, which is quick to start."""
    settings = ConsoleSettings(port=0, store=folder / "store.sqlite", **settings)
    with serving(kafka, settings, threading.Event()) as address:
        yield Client(address)


class ConsoleProcess(Command):
    ready_line = "The console is at"

    def __init__(self, folder, kafka, *flags):
        port = free_port()
        place = "--broker", kafka.broker, "--output-prefix", kafka.output_prefix
        own = "--port", str(port), "--store", "store.sqlite"
        super().__init__(folder, [*RANWATCH, "console", *place, *own, *map(str, flags)])
        self.client = Client(f"http://127.0.0.1:{port}")
