"""Operators' actions as a table, and as sentences. Times are in UTC."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.box import SIMPLE_HEAD
from rich.table import Column, Table
from rich.text import Text

from ranwatch import actions
from ranwatch.actions import Action
from ranwatch.codecs.durations import format_duration
from ranwatch.terminal import printable


def table(shown: Sequence[Action], everything: Sequence[Action]) -> Table:
    undone, standing = actions.undone(everything), set(actions.in_force(everything))
    names = ("given (UTC)", "state", "cell", "action", "note")
    columns = [Column("id", no_wrap=True), *(Column(name, overflow="fold") for name in names)]
    result = Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for action in shown:
        state = "in force" if action in standing else "over"
        if action.kind == "undo":
            state = ""
        elif action.id in undone:
            state = f"undone {_time(undone[action.id].ts)}"
        elif action.kind == "maintenance" and action.start is not None:
            state = "for a set time"  # whether it is over depends on the cell's own time
        cells = action.id, _time(action.ts), state, action.cell, meaning(action), action.note
        style = None if action in standing else "dim"
        result.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    return result


def receipt(action: Action) -> str:
    """What a command prints when it has given an action."""
    undo = "" if action.kind == "undo" else f" To undo it: ranwatch undo {action.id}"
    return printable(f"Cell {action.cell}: {meaning(action)}.{undo}")


def meaning(action: Action) -> str:
    start, end = action.span
    if action.kind == "acknowledge":
        return f"incident {action.incident} is acknowledged"
    if action.kind == "undo":
        return f"action {action.undoes} is undone"
    if action.kind == "maintenance" and action.start is None:
        return f"maintenance until {_time(end)} UTC"
    if action.kind == "maintenance":
        return f"maintenance from {_time(start)} to {_time(end)} UTC, by the records' own time"
    how = {
        "daily": f"each day at about {_time(start, '%H:%M')} UTC, for "
        f"{format_duration(end - start)}",
        "level": "at all times",
        "auto": "at all times, or only at this time of day if it ends within 12 hours",
    }
    return f"incident {action.incident} is accepted as normal {how[action.scope or 'level']}"


def _time(ts: int, time_format: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(ts / 1000, UTC).strftime(time_format)
