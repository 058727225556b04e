"""Writes one part of the pages from its template, and leaves the other parts as they are."""

import re
from pathlib import Path
from typing import Any

import jinja2

from ranwatch_training.evaluation.tables import Table

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("detection.md", "incidents.md")
_MARK = re.compile(r"^<!-- part: ([\w-]+) -->\n", re.MULTILINE)


def _split(text: str) -> tuple[str, dict[str, str]]:
    """The text before the first part, and each part's."""
    head, *rest = _MARK.split(text)
    return head, dict(zip(rest[::2], rest[1::2], strict=True))


def write_pages(docs: Path, part: str, findings: dict[str, Any]) -> None:
    for name in [name for name in findings if name.endswith(".png")]:
        (docs / "img" / name).write_bytes(findings[name])
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value.markdown() if isinstance(value, Table) else value,
    )
    for page in PAGES:
        head, templates = _split(Path(__file__).with_name(f"{page}.jinja").read_text("utf-8"))
        if part in templates:
            texts = _split((docs / page).read_text("utf-8"))[1]
            texts[part] = environment.from_string(templates[part]).render(findings)
            parts = (f"<!-- part: {name} -->\n{texts[name]}" for name in templates if name in texts)
            (docs / page).write_text(head + "".join(parts), "utf-8")
