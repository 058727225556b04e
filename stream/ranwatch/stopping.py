"""Lets a command that runs until it is told to stop finish its work first."""

import signal
from threading import Event, Thread


def stop_on_signals() -> Event:
    """Set by Ctrl-C or SIGTERM."""
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On a thread, since the handler may interrupt a holder of the event's lock.
        signal.signal(number, lambda *_: Thread(target=stop.set).start())
    return stop


def wait_for(stop: Event) -> None:
    """Wakes each second, since a signal that another thread receives does not end a wait."""
    while not stop.wait(1):
        pass
