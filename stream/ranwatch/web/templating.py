"""Templates in which users' text stays text, and the way they write times and numbers."""

from datetime import UTC, datetime, timedelta

import jinja2

from ranwatch.terminal import printable


def templates(package: str) -> jinja2.Environment:
    """The environment for the templates in the package's folder `templates`."""
    found = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A name's control characters could hide or reverse the text around it.
        finalize=lambda it: printable(it) if type(it) is str and not it.isprintable() else it,
    )
    found.filters |= {"clock": clock, "duration_in_words": duration_in_words, "figure": figure}
    return found


def clock(ts: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(ts))
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def duration_in_words(ms: float) -> str:
    """For a page or a table, such as "2.5 days". `format_duration` writes a flag's form, "2.5d"."""
    for unit, size in ("days", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000):
        if ms >= 2 * size:
            return f"{figure(round(ms / size, 1))} {unit}"
    return f"{ms:,.0f} ms"


def figure(value: float) -> str:
    """A number with about three significant digits."""
    if 99 < value < 100:  # a success rate
        return f"{value:.4g}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}"
