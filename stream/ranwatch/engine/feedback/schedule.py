"""The spans of a cell's own time in which maintenance and accepted times of day apply."""

from collections.abc import Iterable, Mapping

from ranwatch.action_format import Action
from ranwatch.engine.layouts import DAY, NEVER, SECOND

Span = tuple[int, int]  # from the first time, up to the second
ALWAYS: Span = (NEVER // 2, -NEVER // 2)
_DAILY_MARGIN_MS = 1800 * SECOND  # on each side: a daily job does not always start on time


def of_maintenance(actions: Mapping[str, Action], period_ms: int) -> list[Span]:
    """Every record whose period overlaps it, whether `ts` is that period's start or its end."""
    undone = {action.undoes for action in actions.values()}
    return [
        (action.span[0] - period_ms + 1, action.span[1] + period_ms)
        for action in actions.values()
        if action.kind == "maintenance" and action.id not in undone
    ]


def daily(accepted: Span, now: int, period_ms: int, clock_change_ms: int) -> list[Span]:
    """The last time that it began, and the next. The local clock may have changed since."""
    start, end = accepted
    margin = max(_DAILY_MARGIN_MS, period_ms, (end - start) // 4)
    first = start - margin - clock_change_ms
    last = now - (now - first) % DAY
    return [(day, day + end - start + 2 * margin) for day in (last, last + DAY)]


def covers(spans: Iterable[Span], ts: int) -> bool:
    return any(start <= ts < end for start, end in spans)


def unchanged(spans: Iterable[Span], ts: int) -> Span:
    """The time around `ts` in which no span begins or ends."""
    edges = [*ALWAYS, *(edge for span in spans for edge in span)]
    return max(it for it in edges if it <= ts), min(it for it in edges if it > ts)


def present_or_next(spans: Iterable[Span], ts: int, gap_ms: float) -> Span | None:
    """The span that covers `ts`, or else the next, joined with those within `gap_ms` after it."""
    found = None
    for start, end in sorted(span for span in spans if span[1] > ts):
        if found is None:
            found = start, end
        elif start <= found[1] + gap_ms:
            found = found[0], max(found[1], end)
    return found
