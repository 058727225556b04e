"""Finds a capture's files, and gives each to the reader for its content."""

import gzip
import io
import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import webencodings

from ranwatch import limits
from ranwatch.capture import columnar, delimited, message_files, workbook
from ranwatch.capture.builder import CaptureBuilder
from ranwatch.capture.source import CaptureFile
from ranwatch.codecs import formats, telegraf
from ranwatch.errors import CaptureError

log = logging.getLogger(__name__)

PIECE_BYTES = 4 * 2**20
_SUFFIX = re.compile(
    r"\.(csv|tsv|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|xls|ods|lp|influx|txt|log)(\.\d+)?(\.gz)?$",
    re.IGNORECASE,
)
_JSON = re.compile(r'\s*\[\s*\]\s*$|(.{0,500}\n){0,20}?[\s\[]{0,500}\{\s*["}]')  # after any banner
_NOT_DATA = re.compile(r"(readme|licen[cs]e|notice|manifest|changelog)\b", re.IGNORECASE)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def listed(paths: Sequence[Path]) -> dict[Path, CaptureFile]:
    """Each file once, in the order given; a folder's files in the order of their names."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise CaptureError(f"{path}: no such file or folder.")
        for file in _in_folder(path) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    if not files:
        raise CaptureError("no capture was given. Name a file, or a folder of files.")
    stems = {file: _SUFFIX.sub("", file.name) or file.name for file in files.values()}
    uses = Counter(stems.values())
    return {
        file: CaptureFile(str(file), stem if uses[stem] == 1 else file.with_name(stem).as_posix())
        for file, stem in stems.items()
    }


def _in_folder(folder: Path) -> list[Path]:
    found: list[Path] = []
    others: list[Path] = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and not _NOT_DATA.match(path.name):
            (found if _SUFFIX.search(path.name) else others).append(path)
    if not found:
        raise CaptureError(f"{folder}: no file in it is named as a capture.\n{formats.SUPPORTED}")
    if others:
        text = "%s: skipped %d files that are not named as captures, such as %r"
        log.warning(text, folder, len(others), others[0].name)
    return found


def read(path: Path, builder: CaptureBuilder, advance: Callable[[int], None]) -> None:
    """Gives the builder one file's tables. `advance` is told how many more bytes were read."""
    with path.open("rb") as file:
        magic = file.peek(200)
        if magic.startswith((b"PAR1", *_WORKBOOKS)):
            (columnar.read if magic.startswith(b"PAR1") else workbook.read)(path, builder)
            advance(path.stat().st_size)
            return
        chunks = _chunks(file, builder.source, advance)
        start = next(chunks, b"")
        if refusal := formats.unsupported(start):
            raise CaptureError(refusal)
        texts, _ = webencodings.iter_decode(chain([start], chunks), "utf-8", "backslashreplace")
        pieces = _whole_lines(texts)
        first = next(pieces, "")
        if not first.strip():
            raise CaptureError("it is empty.")
        if first.count("\0", 0, 4096) > 8:
            raise CaptureError(f"it is not text.\n{formats.SUPPORTED}")
        is_messages = _JSON.match(first) or telegraf.is_line_protocol(first)
        (message_files if is_messages else delimited).read(chain([first], pieces), builder)


def _chunks(file: io.BufferedReader, source: CaptureFile, advance: Callable) -> Iterator[bytes]:
    stream, done = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, 0
    try:  # `read` would lose all that it had when it met the end of a cut stream
        while chunk := stream.read1(PIECE_BYTES):
            if file.seekable():
                advance(file.tell() - done)
                done = file.tell()
            yield chunk
    except EOFError:
        source.note("its gzip stream is cut short, and was read as far as it goes")
    except (gzip.BadGzipFile, zlib.error) as error:
        raise CaptureError(f"its gzip stream is damaged ({error}). Copy it again.") from None


def _whole_lines(texts: Iterable[str]) -> Iterator[str]:
    """The text in large pieces that end in a newline, unless a line is longer than any message."""
    rest = ""
    for text in map(io.IncrementalNewlineDecoder(None, translate=True).decode, texts):
        rest += text
        if len(rest) >= PIECE_BYTES:
            end = rest.rfind("\n") + 1
            if end := len(rest) if len(rest) - end > limits.MESSAGE_BYTES else end:
                yield rest[:end]
            rest = rest[end:]
    if rest:
        yield rest.removesuffix("\n") + "\n"
