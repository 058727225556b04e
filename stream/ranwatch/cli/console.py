import logging
from dataclasses import replace

from ranwatch.settings import ConsoleSettings, KafkaSettings
from ranwatch.stopping import stop_on_signals, wait_for

log = logging.getLogger(__name__)


def console(settings: ConsoleSettings, kafka: KafkaSettings) -> None:
    """Serve the incident console: the state of each cell, and a page for each incident."""
    stop = stop_on_signals()
    from ranwatch.console.server import serving
    from ranwatch.console.store import default_path

    settings = replace(settings, store=settings.store or default_path(kafka))
    with serving(kafka, settings, stop) as address:
        log.info("The console is at %s and its store is %s", address, settings.store)
        wait_for(stop)
