"""The store: repeats, thinning, expiry and its format."""

import shutil
import sqlite3
import stat
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.actions import now_ms
from ranwatch.console import history, store
from ranwatch.console.ingest import Ingest
from ranwatch.console.queries import Queries, Search
from ranwatch.errors import RanwatchError
from ranwatch.events import KpiSummary
from tests.console.building import DAY_MS, START, entries, excerpt, incident, summary

FROZEN = Path(__file__).with_name("store-1.sqlite")


@contextmanager
def opened(path):
    with store.owning(path), closing(store.connect(path)) as database:
        yield Ingest(database), Queries(database)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "store.sqlite"


def sinr(queries, ring=None, cell="c1"):
    """The (second, value) of each point that is kept."""
    latest = queries.cells()[cell]
    rings = history.rings(latest.interval_ms)
    found = queries.history(latest, rings if ring is None else [rings[ring]], 0, latest.ts)
    return list(zip((found.ts - START) // 1000, found.kpis["sinr"][:, 0], strict=True))


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(0, 30)), max_size=8))
def test_batches_and_repeats_after_crashes_change_nothing(tmp_path_factory, crashes):
    summaries = [summary(s, sinr=float(s % 7), score=float(s * 37 % 11)) for s in range(200)]
    events = [
        incident(f"i{s // 2}", ("open", "close")[s % 2], START + 1000 * (s // 2))
        for s in range(200)
    ]

    def outcome(crashes):
        with opened(tmp_path_factory.mktemp("store") / "store") as (ingest, queries):
            at = 0
            for ahead, back in [*crashes, (200, 0)]:
                ingest.add("incidents", entries(events[at : at + ahead]))
                ingest.add("cells", entries(summaries[at : at + ahead]))
                at = max(at + ahead - back, 0)
            return [sinr(queries, ring) for ring in range(3)], queries.incidents(Search(), 1000)

    assert outcome(crashes) == outcome([])


def test_old_history_is_thinned_to_its_worst_moments_in_bounded_space(path):
    with opened(path) as (ingest, queries):
        ingest.add("cells", entries(summary(s, sinr=-4 if s == 77 else 20) for s in range(1500)))
        assert [second for second, _ in sinr(queries, 0)] == list(range(900, 1500))
        assert len(sinr(queries, 1)) == 26 and (77, -4) in sinr(queries, 1)
        assert (77, -4) in sinr(queries, 2) and (77, -4) in sinr(queries)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM points").fetchone()[0] == 600 + 26 + 3


def test_an_incident_keeps_its_cells_full_history_through_a_restart_and_a_rebuild(path):
    with opened(path) as (ingest, _):
        ingest.add("incidents", entries([incident(event="close")]))
    with opened(path) as (ingest, queries):
        ingest.add("cells", entries(summary(s, sinr=float(s)) for s in range(-100, 1500)))
        assert queries.kept_history("a1").kpis["sinr"][:, 0].tolist() == list(range(-20, 31))


def test_a_long_incident_keeps_a_bounded_history_with_its_worst_moment(path):
    with opened(path) as (ingest, queries):
        ingest.add("incidents", entries([incident(event="close", seconds=200)]))
        ingest.add("cells", entries(summary(s, sinr=20 - 9 * (s == 77)) for s in range(-60, 260)))
        kept = queries.kept_history("a1")
        assert len(kept.ts) == 120 and kept.kpis["sinr"][:, 0].min() == 11
        assert kept.step_ms.sum() == 301_000


def test_a_wrong_timestamp_costs_one_point_and_a_new_model_may_have_other_kpis(path):
    cqi = {"cqi": KpiSummary(9, None, None, None), "sinr": KpiSummary(None, 1e300, None, None)}
    sent = [*map(summary, range(5)), summary(600 * 10**6 + 2), summary(5, kpis=cqi)]
    with opened(path) as (ingest, queries):
        ingest.add("cells", entries(sent))
        assert [second for second, _ in sinr(queries, 0)] == [0, 1, 3, 4, 5]
        found = queries.history(queries.cells()["c1"], history.rings(1000), START, START + 5000)
        assert str(found.kpis["cqi"][-2:, 0].tolist()) == "[nan, 9.0]"


def test_other_programs_messages_are_skipped_and_their_offsets_stored(path):
    junk = [b"", b"\xff", b"[" * 100_000, b'{"id": 1}']
    with opened(path) as (ingest, queries):
        assert (
            ingest.add("incidents", entries([incident(), incident("x", since=2**70), *junk])) == 5
        )
        wrong = [summary(interval_ms=0), summary(ts=2**70), summary(ues=2**70)]
        assert ingest.add("cells", entries([*wrong, *junk])) == 7
        assert (len(queries.open()), queries.cells()) == (1, {})
        assert ingest.positions("incidents")[0].offset == 5


def test_a_failed_batch_stores_neither_its_events_nor_its_offsets(path):
    with opened(path) as (ingest, queries):
        with closing(store.connect(path)) as other:
            other.execute(
                "CREATE TRIGGER t BEFORE INSERT ON positions BEGIN SELECT RAISE(FAIL, 'full'); END"
            )
        with pytest.raises(sqlite3.Error):
            ingest.add("incidents", entries([incident()]))
        assert (queries.open(), ingest.positions("incidents")) == ([], {})


@pytest.mark.parametrize("how", ["age", "offset", "topic"])
def test_expired_ue_ids_leave_no_trace_in_the_files(path, how):
    old = [
        incident("u", ue="imsi-gone"),
        incident("u", "close", ue="imsi-gone"),
        incident("c", "close", excerpt=excerpt(["imsi-gone"], points=2000)),
    ]
    with opened(path) as (ingest, _):
        ingest.add("incidents", entries(old, published=now_ms() - 31 * DAY_MS))
        assert b"imsi-gone" in stored_bytes(path)
        if how == "topic":
            ingest.clear("incidents")
        ingest.add("incidents", entries([incident(ue="imsi-kept")], 3))  # its `ts` is years old
        if how == "age":
            ingest.expire(now_ms())
        if how == "offset":
            ingest.trim({0: 3})
        assert b"imsi-gone" not in stored_bytes(path) and b"imsi-kept" in stored_bytes(path)


def test_a_cell_is_forgotten_a_week_after_its_last_summary_was_published(path):
    with opened(path) as (ingest, queries):
        ingest.add("cells", entries([summary(cell="kept")], published=now_ms() - 6 * DAY_MS))
        ingest.add("cells", entries([summary(cell="gone")], published=now_ms() - 8 * DAY_MS))
        ingest.expire(now_ms())
        assert list(queries.cells()) == ["kept"]
        ingest.add("cells", entries([summary(1, "new")]))  # it takes the other's number
        assert sinr(queries, cell="new") == [(1, 20)]


def test_the_files_are_private_and_have_one_owner(path):
    path.parent.mkdir()
    path.touch(0o644)
    with opened(path) as (ingest, _):
        ingest.add("incidents", entries([incident()]))
        modes = [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()]
        assert modes == [0o600] * 4
        with pytest.raises(RanwatchError, match="Another console"), store.owning(path):
            pass


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("PRAGMA user_version = 2", "has format 2"),
        ("PRAGMA application_id = 7", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_a_store_of_ours_is_refused_and_left_alone(tmp_path, change, words):
    path = Path(shutil.copy(FROZEN, tmp_path))
    if change:
        with closing(sqlite3.connect(path)) as database:
            database.execute(change)
    else:
        path.write_text("my notes\n" * 100)
    before = path.read_bytes()
    with pytest.raises(RanwatchError, match=words), store.owning(path):
        pass
    assert path.read_bytes() == before


def freeze():
    """Wrote the fixture. Never run it again for a format that has been released."""
    FROZEN.unlink(missing_ok=True)
    with opened(FROZEN) as (ingest, _):
        events = [incident(event="close", excerpt=excerpt(["u1"])), incident("b2", ue="u1")]
        ingest.add("incidents", entries(events, published=START))
        ingest.add("cells", entries((summary(s, sinr=s) for s in range(-5, 35)), published=START))
    Path(f"{FROZEN}-lock").unlink()


def test_a_store_of_format_1_is_read_and_written(tmp_path):
    with opened(Path(shutil.copy(FROZEN, tmp_path))) as (ingest, queries):
        assert ingest.positions("cells")[0].offset == 39
        assert queries.incident("a1").excerpt.ues == ["u1"]
        assert queries.kept_history("a1").kpis["sinr"][:2].tolist() == [
            [-5, 20, 15, 25],
            [-4, 20, 15, 25],
        ]
        assert [it.id for it in queries.open()] == ["b2"]
        ingest.add("incidents", entries([incident("b2", "close", ue="u1")], 2))
        ingest.add("cells", entries([summary(35, sinr=35)], 40))
        assert queries.open() == [] and sinr(queries) == [(s, s) for s in range(-5, 36)]
