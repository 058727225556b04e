"""Decides whether the worker's thread is stuck, and says where.

A thread that waits uses no CPU, and a busy one does. So a long computation is not taken for a hang,
unless it lasts so long that Kafka would take the worker out of its group.
"""

import logging
import sys
from traceback import walk_stack

log = logging.getLogger(__name__)

UNREADY_SECONDS = 10
UNHEALTHY_SECONDS = 60
EXIT_SECONDS = 90  # a liveness probe has time to see the failure first
BUSY_SECONDS = 240  # of computing with no progress, before that counts as a stall too
_BUSY_SHARE = 0.05  # of a core. A waiting worker, with its Kafka clients, uses about 0.01.


class Watchdog:
    def __init__(self) -> None:
        self.thread_id = 0  # of the worker's thread
        self.stalled_seconds = 0.0
        self._busy_seconds = 0.0

    def note_progress(self) -> None:
        if self.stalled_seconds >= UNREADY_SECONDS:
            log.info("The worker is working again.")
        self.stalled_seconds = self._busy_seconds = 0

    def note_no_progress(self, seconds: float, cpu_seconds: float) -> None:
        """Counts `seconds` with no progress, in which Kafka answered and `cpu_seconds` were
        used.
        """
        if cpu_seconds > _BUSY_SHARE * seconds and self._busy_seconds < BUSY_SECONDS:
            self._busy_seconds += seconds
            return
        before, self.stalled_seconds = self.stalled_seconds, self.stalled_seconds + seconds
        if before < UNHEALTHY_SECONDS <= self.stalled_seconds:
            left = EXIT_SECONDS - UNHEALTHY_SECONDS
            log.error("%s /healthz now fails, and the worker exits in %d s.", self.describe(), left)
        elif before < UNREADY_SECONDS <= self.stalled_seconds:
            log.warning("%s It keeps waiting, and nothing is lost.", self.describe())

    def describe(self) -> str:
        frame = sys._current_frames().get(self.thread_id)
        stack = list(walk_stack(frame)) if frame else []
        calls = [
            (it.f_globals.get("__name__", ""), it.f_code.co_qualname, line) for it, line in stack
        ]
        shown = calls[:1] + [call for call in calls[1:] if call[0].startswith("ranwatch.")][:3]
        place = ", called by ".join(f"{name} ({module}:{line})" for module, name, line in shown)
        seconds = self.stalled_seconds + self._busy_seconds
        text = f"The worker has made no progress for {seconds:.0f} s. It is in {place}."
        if calls and calls[0][0] == "ranwatch.kafka.sender":
            text += " Kafka does not confirm its writes: check the topics' in-sync replicas."
        return text
