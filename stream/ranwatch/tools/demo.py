"""The whole pipeline in one process: the embedded broker, a replay, the worker and the console."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path

from rich.console import Console
from rich.live import Live

from ranwatch.bundle.reload import LiveModel
from ranwatch.console.server import PortError, serving
from ranwatch.kafka.embedded import embedded_broker
from ranwatch.kafka.incident_log import IncidentLog
from ranwatch.kafka.reader import read_topic
from ranwatch.kafka.sender import Sender
from ranwatch.records import Records
from ranwatch.settings import ConsoleSettings, KafkaSettings, LineSettings, WorkerSettings
from ranwatch.stopping import stop_on_signals, wait_for
from ranwatch.tools.replay import paced, send_records
from ranwatch.views import incidents as incident_views
from ranwatch.views.live import LiveView
from ranwatch.worker.app import running
from ranwatch.worker.health import Health
from ranwatch.worker.worker import Worker

_REFRESH_SECONDS = 0.5
_PLAIN_SECONDS = 5
_DRAIN_SECONDS = 1.5


class EmbeddedHealth(Health):
    def probe(self) -> str:
        """The built-in broker cannot describe a topic. It also never stops or deletes one."""
        self.topic_id = "embedded"
        return self.topic_id


def run_demo(
    batches: Iterable[Records],
    kpis: Sequence[str],
    model: Path,
    *,
    title: str,
    seconds: float | None,
    speed: float,
    metrics_port: int,
    console_port: int,
    stay: bool,
    frames: bool = False,
) -> None:
    """Ends with the records, after `seconds`, or at Ctrl-C. With `stay`, only at Ctrl-C."""
    settings = WorkerSettings(metrics_port=metrics_port, session_seconds=6, frames=frames)
    # In a slowed replay, the wait for the next record is no outage.
    live_model = LiveModel(model, LineSettings(), settings.cell_timeout_seconds / min(speed, 1))
    console = Console()
    incidents = IncidentLog()
    has_ended = threading.Event()  # by itself
    with embedded_broker() as kafka, _web_console(kafka, model, console_port) as address:
        print(f"The console is at {address}", flush=True)
        worker = Worker(kafka, settings, live_model, EmbeddedHealth)
        view = LiveView(worker.metrics, f"ranwatch on {title}, through Kafka at {kafka.broker}")

        def replay(stop: threading.Event) -> int:
            while not (worker.health.is_ready() or stop.wait(0.05)):
                pass
            end = time.monotonic() + (seconds or float("inf"))
            due = takewhile(
                lambda _: not stop.is_set() and time.monotonic() < end, paced(batches, speed)
            )
            try:
                return sum(send_records(Sender(kafka), kafka.topic, due, kpis, frames))
            finally:
                stop.wait(_DRAIN_SECONDS)
                while any(worker.metrics.lags.values()) and not stop.wait(_REFRESH_SECONDS):
                    pass
                if not stop.is_set():
                    has_ended.set()
                stop.set()

        with (
            ThreadPoolExecutor(1) as pool,
            running(worker) as stop,
            closing(read_topic(kafka, kafka.incidents_topic, follow=True)) as events,
            Live(console=console, auto_refresh=False)
            if console.is_terminal
            else nullcontext() as live,
        ):
            logging.getLogger("ranwatch").setLevel(logging.WARNING)  # lines would tear the view
            sent = pool.submit(replay, stop)
            refresh, report = _every(_REFRESH_SECONDS), _every(_PLAIN_SECONDS)
            for batch in takewhile(lambda _: not stop.is_set(), events):
                added = incidents.add(batch)
                lines = [incident_views.line(event) for event in added if event.parent is None]
                if next(refresh):
                    view.sample()
                    if live:
                        live.update(view.screen(list(incidents.latest.values())), refresh=True)
                if not live and (lines := lines + (view.lines() if next(report) else [])):
                    print(*lines, sep="\n", flush=True)
        print(view.summary(sent.result(), list(incidents.latest.values())))
        if stay and has_ended.is_set():
            leave = stop_on_signals()
            print(f"The console stays at {address} until you press Ctrl-C.", flush=True)
            wait_for(leave)


@contextmanager
def _web_console(kafka: KafkaSettings, model: Path, port: int) -> Iterator[str]:
    """On any free port if that one is taken."""
    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ranwatch-")), "store")

        def start(port: int) -> str:
            settings = ConsoleSettings(port=port, store=store, model=model)
            return stack.enter_context(serving(kafka, settings, threading.Event()))

        try:
            address = start(port)
        except PortError:
            address = start(0)
        yield address


def _every(seconds: float) -> Iterator[bool]:
    """True each time that `seconds` have passed since it last was."""
    due = 0.0
    while True:
        passed = time.monotonic() >= due
        due = time.monotonic() + seconds if passed else due
        yield passed
