"""Keeps users' text as text on a terminal."""


def printable(text: str) -> str:
    """`text` with control characters spelt out. For rich, wrap it in `Text` against markup too."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
