"""The console's SQLite file: its format, and how it is opened. All of it comes from the topics."""

import fcntl
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ranwatch.errors import RanwatchError
from ranwatch.settings import KafkaSettings

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"RANW")

# Two clocks, both in epoch milliseconds. `ts` and `since` are the records' own time, which is years
# ago in a replay. `published` is the wall clock, and alone decides what is stale or has expired.
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};

-- The last message that was read. Its checksum tells whether the topic is still the same one.
CREATE TABLE positions (
    kind TEXT, partition INTEGER, offset INTEGER NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (kind, partition)
) WITHOUT ROWID;

-- Each incident's latest event. The large parts are in `events`, so that a search reads little.
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, cell TEXT NOT NULL,
    of_ue INTEGER NOT NULL, parent TEXT, is_open INTEGER NOT NULL, severity TEXT NOT NULL,
    cause TEXT NOT NULL, since INTEGER NOT NULL, ts INTEGER NOT NULL,
    partition INTEGER NOT NULL, offset INTEGER NOT NULL, published INTEGER NOT NULL,
    awaits_history INTEGER NOT NULL, is_outage INTEGER NOT NULL
);
CREATE INDEX by_time ON incidents (since);
CREATE INDEX by_cell ON incidents (cell, since);
CREATE INDEX by_cause ON incidents (cause, since);
CREATE INDEX by_parent ON incidents (parent) WHERE parent IS NOT NULL;
CREATE INDEX by_offset ON incidents (partition, offset);
CREATE INDEX by_age ON incidents (published);
CREATE INDEX still_open ON incidents (cell, of_ue) WHERE is_open;
CREATE TABLE events (
    number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    message BLOB NOT NULL, history BLOB
);

-- Each cell's latest summary, and its history: see history.py.
CREATE TABLE cells (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, ts INTEGER, interval_ms INTEGER,
    ues INTEGER, score REAL, learning INTEGER, published INTEGER
);
CREATE TABLE layouts (number INTEGER PRIMARY KEY, kpis BLOB NOT NULL UNIQUE);
CREATE TABLE points (
    key INTEGER PRIMARY KEY, ts INTEGER NOT NULL, score REAL NOT NULL, layout INTEGER NOT NULL,
    data BLOB NOT NULL
);
COMMIT;
"""


def default_path(kafka: KafkaSettings) -> Path:
    """One file for each cluster and output prefix, in the user's folder for state."""
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    name = hashlib.sha256(f"{kafka.broker} {kafka.output_prefix}".encode()).hexdigest()[:12]
    return Path(home, "ranwatch", f"console-{name}.sqlite")


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=10)
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA foreign_keys = ON")
    database.execute("PRAGMA secure_delete = ON")  # an expired UE id is overwritten
    database.execute("PRAGMA synchronous = NORMAL")  # what a power cut loses is read again
    return database


@contextmanager
def owning(path: Path) -> Iterator[None]:
    """Creates or checks the store, makes it private, and keeps other consoles out of it."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        lock = os.open(f"{path}-lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise RanwatchError(
            f"Cannot create the store {path}: {error.strerror}. Give another --store."
        ) from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RanwatchError(
                f"Another console is using the store {path}. Stop it, or give another --store."
            ) from None
        _prepare(path)
        yield
    finally:
        os.close(lock)


def _prepare(path: Path) -> None:
    remedy = "Give another --store, or delete this one: the console rebuilds it from Kafka."
    try:
        with closing(connect(path)) as database:
            owner, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_schema) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and owner != _APPLICATION_ID:
                raise RanwatchError(f"{path} is another program's database. Give another --store.")
            if tables and version != FORMAT:
                raise RanwatchError(
                    f"The store {path} has format {version}, and this release reads format "
                    f"{FORMAT}. {remedy}"
                )
            for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
                if file.exists():
                    file.chmod(0o600)
            database.execute("PRAGMA journal_mode = WAL")
            if not tables:
                database.executescript(_SCHEMA)
    except sqlite3.Error as error:
        raise RanwatchError(f"Cannot open the store {path}: {error}. {remedy}") from error
