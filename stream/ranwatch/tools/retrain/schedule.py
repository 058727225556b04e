"""When to train next, from the last attempt. That is saved, so a restart changes nothing."""

import logging
from pathlib import Path

import msgspec

from ranwatch.atomic import replace_file

log = logging.getLogger(__name__)

_GROWTH = 4  # an early model has seen little, so it is replaced when there is this much more
_GROWTH_AFTER_FAILURE = 1.25


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    result: str  # replaced, rejected or failed; none before the first attempt
    at: float  # epoch seconds
    seen: int  # the records that the feed had given by then
    feed_ts: int | None = None  # the feed's own time then
    reasons: list[str] = []  # for a rejection
    rejections: int = 0  # since the last replacement
    figures: dict[str, tuple[int, int]] = {}  # by name: the live model's, and the candidate's

    def next_is_due(
        self, every_ms: float, wall_seconds: float, feed_ts: int, seen: int, has_model: bool
    ) -> bool:
        if not has_model:  # train at once, but after a failure wait for more data
            has_little_more = self.seen <= seen < _GROWTH_AFTER_FAILURE * self.seen
            return not (self.result == "failed" and has_little_more)
        if seen == self.seen and self.result != "none":
            return False
        # A replay or a backlog is quicker than the wall clock.
        feed_ms = 0 if self.feed_ts is None else feed_ts - self.feed_ts
        waited_ms = max(1000 * (wall_seconds - self.at), feed_ms)
        return waited_ms >= every_ms or seen >= _GROWTH * self.seen

    def save(self, path: Path) -> None:
        replace_file(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def before_first(wall_seconds: float, trained_records: int) -> Attempt:
    """A model from `train` stays until the feed has given as many records, or `--every` passes."""
    return Attempt(result="none", at=wall_seconds, seen=trained_records // _GROWTH)


def last_attempt(path: Path) -> Attempt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Attempt)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        log.warning("%s is damaged, so the schedule starts again: %s", path, error)
        return None
