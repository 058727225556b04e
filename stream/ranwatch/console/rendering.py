"""Fills in the templates, and writes the console's own addresses."""

import hashlib
from urllib.parse import quote, urlencode

from ranwatch import actions
from ranwatch.console.ingest import CELL_DAYS, INCIDENT_DAYS
from ranwatch.console.pages import Page, View
from ranwatch.guidance import GUIDANCE
from ranwatch.web.templating import clock, figure, templates


def path(folder: str, name: str) -> str:
    if name in ("", ".", ".."):  # a browser would resolve these, however they are quoted
        return f"/{folder}/?{urlencode({'name': name})}"
    return f"/{folder}/{quote(name, safe='')}"


def _short(value: float, spread: float) -> str:
    """Writes a value with the digits needed in a chart whose values cover `spread`."""
    if abs(value) < spread / 10_000:
        return "0"
    for size, letter in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if abs(value) >= max(size, 10_000):
            return f"{figure(value / size)}{letter}"
    return figure(value)


_templates = templates("ranwatch.console")
_templates.auto_reload = False
_templates.trim_blocks = False  # a line break between two sentences is their space
_templates.filters |= {
    "cell_path": lambda name: path("cells", name),
    "incident_path": lambda id: path("incidents", id),
    "key": lambda name: hashlib.blake2b(name.encode(), digest_size=8).hexdigest(),
    "query": lambda values: urlencode({name: it for name, it in values.items() if it}),
    "short": _short,
    "iso": lambda ts: clock(ts).replace(" ", "T"),
}
_templates.globals |= {
    "guidance": GUIDANCE,
    "incident_days": INCIDENT_DAYS,
    "cell_days": CELL_DAYS,
    "note_length": actions.NOTE_LENGTH,
}


def html(page: Page, view: View) -> str:
    return _templates.get_template(page.template).render(page.values, view=view)
