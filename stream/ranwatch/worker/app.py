"""Starts the Faust app, runs it, and stops it within a time limit."""

import asyncio
import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ranwatch.errors import RanwatchError
from ranwatch.metrics.server import serving
from ranwatch.stopping import stop_on_signals
from ranwatch.worker.fetching import Fetching
from ranwatch.worker.transport import BatchApp, BatchSchema
from ranwatch.worker.worker import Worker

log = logging.getLogger(__name__)

_STOP_SECONDS = 7


async def _serve(worker: Worker, fetching: Fetching, stop: threading.Event) -> None:
    """Runs the app until `stop` is set, and raises whatever made it fail."""
    app = BatchApp("ranwatch", fetching)
    failures: list[BaseException] = []

    @app.agent(app.topic(worker.kafka.topic, schema=BatchSchema(), acks=False))
    async def score(batches: Any) -> None:
        async for event in batches.noack().events():
            try:
                worker.process(event.value)
            except Exception as error:  # Faust would restart the agent, and go on without the batch
                failures.append(error)
                return
            app.consumer.ack(event.message)

    await app.start()
    while not (stop.is_set() or failures or app.crashed):
        await asyncio.sleep(0.1)
    await app.stop()
    if failures:
        raise failures[0]
    if app.crash_reason:
        raise app.crash_reason


@contextmanager
def running(worker: Worker) -> Iterator[threading.Event]:
    """Runs the worker while the block lasts. The event is set by SIGTERM, Ctrl-C or a failure.

    A flush or a commit can block for as long as the broker is away, so the worker has a thread of
    its own, which is left behind if it has not finished in time.
    """
    for name in ("faust", "mode", "ranwatch.worker.transport"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # a failure is raised, and logged once
    stop = stop_on_signals()
    failures: list[BaseException] = []

    def work() -> None:
        try:
            fetching = Fetching(worker)
            may_commit = False
            try:
                asyncio.run(_serve(worker, fetching, stop))
                may_commit = True
            except Exception as error:
                failures.append(error)
                stop.set()
            fetching.close(may_commit)
        except Exception as error:
            failures.append(error)
        finally:
            stop.set()

    thread = threading.Thread(target=work, name="worker", daemon=True)
    with serving(worker.metrics, worker.health, worker.settings):
        gc.freeze()  # what start-up made need never be searched for garbage
        threading.Thread(target=worker.health.watch, args=[stop], daemon=True).start()
        thread.start()
        worker.health.watchdog.thread_id = thread.ident or 0
        try:
            yield stop
        finally:
            stop.set()
            gc.unfreeze()  # or libraries report their frozen objects as leaks at exit
            thread.join(_STOP_SECONDS if worker.health.is_healthy() else 0)
    if thread.is_alive() and not worker.health.is_healthy():
        raise RanwatchError(
            f"{worker.health.watchdog.describe()} It has stopped with no commit. Start it again."
        )
    if failures:
        log.error("Stopping with no commit. The next worker resumes from the last one.")
        raise failures[0]
    if thread.is_alive():
        log.warning(
            "Stopped before Kafka confirmed a last commit. The next worker repeats the rest."
        )
    else:
        log.info("Stopped.")
