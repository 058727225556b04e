"""Markdown tables, and their places in docs/speed.md."""

import re
from collections.abc import Iterable, Sequence

from tests.servers.process import ROOT

PAGE = ROOT / "docs/speed.md"


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return f"{title}:\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def with_section(page: str, name: str, text: str) -> str:
    """`page` with `text` between the marks of that section. It need not have them."""
    marks = rf"(<!-- make bench: {name} -->\n).*?(<!-- end -->)"
    return re.sub(marks, lambda found: f"{found[1]}\n{text}\n{found[2]}", page, flags=re.DOTALL)
