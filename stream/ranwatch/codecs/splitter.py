"""Cuts a stream of text into messages: JSON objects back to back, indented, or in one array."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ranwatch import limits

_BETWEEN = re.compile(r"[\s,\[\]]*+")  # what may separate two objects
_JOINT = re.compile(r"\}(?=,? ?\{)")
_DECODER = json.JSONDecoder()


class Splitter:
    def __init__(self) -> None:
        self.rest = ""  # the start of an object whose end has not come yet
        self.line = 1  # of `rest`

    def feed(self, piece: str, *, last: bool = False) -> Iterator[tuple[int, dict[str, Any] | str]]:
        """Each whole object with its first line. Anything that is not one is given as text."""
        text, at = self.rest + piece, 0
        self.rest = ""
        while (start := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            self.line += text.count("\n", at, start)
            try:
                if text[start] != "{":
                    raise ValueError
                message, at = _DECODER.raw_decode(text, start)
                if "\\u" in text[start:at]:  # raises for half of a surrogate pair
                    json.dumps(message, ensure_ascii=False).encode()
            except (ValueError, RecursionError) as error:
                before = text[max(0, start - 64) : start].rpartition("\n")[2]
                indent = before if before.isspace() else ""
                if not last and _cut_short(error) and len(text) - start <= limits.MESSAGE_BYTES:
                    self.rest = indent + text[start:]
                    return
                # The next message starts a line with the same indent, or else follows at once.
                found = re.compile(rf"\n(?={indent}\{{|[A-Za-z\[])").search(text, start)
                found = found or _JOINT.search(text, start)
                at = found.end() if found else len(text)
                message = text[start:at]
                if text[start] == "{":  # an error costs the decoder a scan from the text's start
                    text, start, at = text[start:], 0, at - start
            yield self.line, message
            self.line += text.count("\n", start, at)
        self.line += text.count("\n", at)
        self.rest = text[len(text.rstrip(" \t")) :][:64]


def _cut_short(error: Exception) -> bool:
    """Whether more text could complete it. A word such as `-Infinity` fails at its start."""
    return isinstance(error, json.JSONDecodeError) and (
        len(error.doc) - error.pos < 10 or error.msg.startswith("Unterminated string")
    )
