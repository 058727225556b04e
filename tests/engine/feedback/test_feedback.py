import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ranwatch import Detector, actions, api
from ranwatch.bundle.contents import Bundle
from ranwatch.codecs.json_output import encode_records
from ranwatch.engine.pipeline import Engine
from tests.engine.building import T0, cut, learning_engine, level_engine, records, streams
from tests.engine.networks import DAY, HOUR, MONDAY, SECOND, fitted, hourly, of_ues

NO_SILENCE = np.zeros(0)


class Operator:
    """Feeds an engine a stretch at a time, and gives it actions in between."""

    def __init__(self, bundle, feed):
        self.bundle, self.feed = bundle, feed
        self.engine, self.done, self.events = Engine(bundle), 0, []

    def until(self, step=None):
        """The cell's incidents that open before that step of the feed."""
        rows, ts = self.feed.records(), np.append(self.feed.ts, 2**62)
        step = len(self.feed.ts) if step is None else step
        found = self.engine.process(
            rows[np.flatnonzero((ts[self.done] <= rows.ts) & (rows.ts < ts[step]))]
        )
        self.done = step
        self.events += found.incidents
        return [it for it in found.incidents if it.ue is None and it.event == "open"]

    def give(self, action, now=0, silent_ms=NO_SILENCE):
        cells = self.engine.detection.feedback.apply(action, 0, now, silent_ms)
        closes = [event for _, event in self.engine.apply_controls(cells)]
        self.events += closes
        return closes

    def accept(self, incident, **options):
        latest = {event.id: event for event in self.events}
        action = actions.accept(latest[incident.id], latest.values(), **options)
        self.give(action)
        return action

    def step_of(self, incidents):
        return [int(np.searchsorted(self.feed.ts, it.since)) for it in incidents]

    def start_afresh(self, with_baselines):
        saved = self.engine.detection.learned(self.engine.tracker.cells_in(0))
        self.engine = Engine(self.bundle)
        self.engine.detection.saved = saved if with_baselines else {}


@pytest.fixture(scope="module")
def by_hour():
    bundle = fitted(hourly(14))
    signals = [replace(it, missing_after=2) for it in bundle.manifest.signals]
    return Bundle(replace(bundle.manifest, signals=signals), bundle.scorer, bundle.baselines)


@pytest.fixture(scope="module")
def by_second():
    return fitted(of_ues(1500))


def backups(days=20, seed=1, depth=6):
    """From 02:00 to 04:00 each night, and never quite as deep as the night before."""
    feed, rng = hourly(days, first_day=14, seed=seed), np.random.default_rng(seed)
    for day in range(days):
        feed.kpis["sinr"][24 * day + 2 : 24 * day + 4] -= depth * rng.uniform(0.85, 1.15)
    return feed


@pytest.mark.parametrize("hour", [3, 4, 9], ids=["while open", "as it ends", "in the morning"])
@pytest.mark.parametrize("seed", range(3))
def test_one_plain_accept_ends_a_nightly_page_and_real_faults_still_page(by_hour, hour, seed):
    feed = backups(seed=seed)
    deeper, by_day, other_kpi = 24 * 10 + 2, 24 * 13 + 14, 24 * 16 + 2
    feed.kpis["sinr"][deeper : deeper + 2] -= 8
    feed.kpis["sinr"][by_day : by_day + 2] -= 6
    feed.kpis["availability"][other_kpi] = 80
    noc = Operator(by_hour, feed)
    (page,) = noc.until(hour + 1)
    noc.accept(page)
    assert noc.step_of(noc.until()) == [deeper, by_day, other_kpi]


def test_undoing_a_time_of_day_pages_each_night_again(by_hour):
    noc = Operator(by_hour, backups())
    action = noc.accept(*noc.until(12))
    assert noc.until(24 * 17) == []
    noc.give(actions.undo(action))
    assert noc.step_of(noc.until()) == [24 * day + 2 for day in (17, 18, 19)]


def test_a_time_of_day_follows_the_local_clock_into_summer_time():
    feed = hourly(12, first_day=77, seed=1)  # the clocks change on its seventh day
    for day in range(12):
        feed.kpis["sinr"][24 * day + 5 - (day >= 6)] -= 12
    feed.kpis["sinr"][24 * 10 + 6] -= 12
    feed.kpis["sinr"][24 * 10 + 4] += 12
    noc = Operator(fitted(hourly(14), "Europe/Berlin"), feed)
    noc.accept(*noc.until(12))
    assert noc.step_of(noc.until()) == [24 * 10 + 6]


@pytest.mark.parametrize("after", [2, 30])
@pytest.mark.parametrize(
    ("kpi", "change"),
    [
        ("sinr", lambda x: x - 6),
        ("drop_rate", lambda x: x * 12),
        ("k7", lambda x: x - 20),
        ("availability", lambda x: x - 3),
        ("drop_rate", lambda x: x * 20),
        ("sinr", lambda x: x * np.nan),
    ],
)
def test_an_accepted_shift_closes_and_stays_closed_until_it_is_undone(by_hour, kpi, change, after):
    feed = hourly(20, first_day=14, seed=1)
    feed.kpis[kpi][30:] = change(feed.kpis[kpi][30:])
    noc = Operator(by_hour, feed)
    pages = []
    while not pages:
        pages = noc.until(noc.done + 10)
    noc.until(noc.done + after)
    action = noc.accept(*pages)
    assert noc.events[-1].reason == "accepted"
    assert noc.until(24 * 16) == []
    noc.give(actions.undo(action))
    assert noc.until()[0].kpis[0].name == kpi


def test_a_fault_below_an_accepted_level_pages_against_that_level_and_closes(by_hour):
    feed = hourly(10, first_day=14, seed=1)
    feed.kpis["sinr"][30:] -= 6
    feed.kpis["sinr"][100:103] -= 6
    noc = Operator(by_hour, feed)
    noc.accept(*noc.until(36))
    (page,) = noc.until()
    assert page.kpis[0].expected == pytest.approx(12, abs=0.7)
    assert (page.since, noc.events[-1].reason) == (feed.ts[100], "recovered")


@pytest.mark.parametrize("with_baselines", [True, False])
@pytest.mark.parametrize("is_daily", [True, False])
def test_an_accept_outlives_a_fresh_start(by_hour, is_daily, with_baselines):
    feed = backups(10, depth=9) if is_daily else hourly(10, first_day=14, seed=1)
    feed.kpis["sinr"][2:] -= 0 if is_daily else 6
    feed.kpis["sinr"][24 * 8 + 14 : 24 * 8 + 16] -= 6
    noc = Operator(by_hour, feed)
    action = noc.accept(*noc.until(20))
    assert noc.until(40) == []
    noc.start_afresh(with_baselines)
    noc.give(action)
    assert noc.step_of(noc.until(24 * 9)) == [24 * 8 + 14]
    noc.give(actions.undo(action))
    assert len(noc.until()) == 1


@pytest.mark.parametrize("hour", [3, 30], ids=["not yet accepted", "accepted"])
def test_feedback_moves_to_a_model_with_other_signals(by_hour, hour):
    signals = by_hour.manifest.signals
    other = [replace(it, root=2) if it.name == "users" else it for it in signals]
    noc = Operator(by_hour, backups(5, depth=12))
    (page,) = noc.until(3)
    if hour > 3:
        noc.accept(page)
    noc.until(hour)
    snapshot = noc.engine.snapshot()
    noc.engine = Engine(
        Bundle(replace(by_hour.manifest, signals=other), by_hour.scorer, by_hour.baselines)
    )
    noc.engine.restore(snapshot)
    noc.accept(page)
    assert noc.until() == [] and noc.engine.incidents.open() == []


def test_two_accepts_of_one_incident_move_its_level_once(by_hour):
    feed = hourly(6, first_day=14, seed=1)
    feed.kpis["sinr"][30:] -= 10
    feed.kpis["sinr"][50:53] -= 10
    noc = Operator(by_hour, feed)
    (page,) = noc.until(36)
    first, second = actions.accept(page), actions.accept(page)
    noc.give(first), noc.give(second)
    assert noc.step_of(noc.until(70)) == [50]
    noc.give(actions.undo(first))
    assert noc.until(100) == []
    noc.give(actions.undo(second))
    assert len(noc.until()) == 1


def test_the_python_detector_applies_actions_and_saves_them(by_second, tmp_path, monkeypatch):
    feed = of_ues(120, first_second=1500, seed=1)
    lose_power(feed, slice(20, None), 25)
    messages = encode_records(feed.records(), list(feed.kpis))
    detector, [work] = Detector(by_second), actions.maintenance("c", HOUR)
    opened = detector.feed(messages[:320]).incidents
    assert {it.id for it in detector.apply(work)} == {it.id for it in opened} != set()
    detector.save(tmp_path / "state")
    detector = Detector.restore(tmp_path / "state", by_second)
    assert detector.feed(messages[320:480]).incidents == []
    monkeypatch.setattr(api, "now_ms", lambda: work.span[1])
    (page,) = [it for it in detector.feed(messages[480:640]).incidents if it.ue is None]
    assert {it.reason for it in detector.apply([actions.accept(page)])} == {"accepted"}
    assert detector.feed(messages[640:]).incidents == []


def lose_power(feed, steps, db):
    for kpi in ("rsrp", "sinr"):
        feed.kpis[kpi][steps] -= db
    mcs = feed.kpis["mcs"][steps]
    feed.kpis["mcs"][steps] = np.where(mcs > 0, np.maximum(mcs - 0.8 * db, 1), 0)


def test_a_level_is_accepted_for_the_ues_too_and_undone_for_them(by_second):
    feed = of_ues(1500, first_second=1500, seed=1)
    lose_power(feed, slice(100, None), 12)
    lose_power(feed, slice(800, 860), 12)
    noc = Operator(by_second, feed)
    action = noc.accept(*noc.until(130))
    assert noc.engine.incidents.open() == []
    count = len(noc.events)
    assert noc.until(800) == [] and len(noc.events) == count
    assert len(noc.until(1200)) == 1 and noc.engine.incidents.open() == []
    noc.give(actions.undo(action))
    assert len(noc.until(1230)) == 1


@pytest.mark.parametrize("accepted_at", [130, 400])
def test_a_time_of_day_is_accepted_for_the_ues_too(by_second, accepted_at):
    def night(day, db, hour=0):
        feed = of_ues(400, first_second=86_400 * day + 3600 * hour + 1500, seed=day + hour + 1)
        lose_power(feed, slice(100, 200), db)
        noc.feed, noc.done = feed, 0

    noc = Operator(by_second, None)
    night(0, 12)
    noc.accept(*noc.until(accepted_at))
    noc.until()
    pages = []
    for day, db, hour in [(1, 12, 0), (2, 13, 0), (3, 11, 0), (3, 12, 6), (4, 26, 0)]:
        night(day, db, hour)
        pages.append(sum(not it.is_outage for it in noc.until()))
    assert pages == [0, 0, 0, 1, 1]


def go_silent(feed, steps):
    for values in feed.kpis.values():
        values[steps] = np.nan


@pytest.mark.parametrize("hour", [5, 12], ids=["while open", "after it"])
def test_a_cell_that_is_switched_off_each_night_can_be_accepted(by_hour, hour):
    feed = hourly(3, first_day=14, seed=1)
    for steps in (slice(3, 8), slice(27, 32), slice(51, 66)):
        go_silent(feed, steps)
    noc = Operator(by_hour, feed)
    pages = noc.until(hour)
    if not pages:
        noc.events += noc.engine.handle_silence(np.array([0]), 4 * HOUR).incidents
    noc.accept(noc.events[0])
    assert noc.engine.incidents.open() == [] and noc.until(48) == []
    assert [it.is_outage for it in noc.until()] == [True]


def test_planned_maintenance_hides_its_faults_and_one_that_outlasts_it_pages(by_hour):
    feed = hourly(6, first_day=14, seed=1)
    feed.kpis["sinr"][10:14] -= 10
    go_silent(feed, slice(34, 44))
    feed.kpis["sinr"][58:70] -= 10
    go_silent(feed, slice(82, 100))
    noc = Operator(by_hour, feed)
    for step, hours in [(10, 4), (34, 10), (58, 4), (82, 4)]:
        noc.give(*actions.maintenance("c", hours * HOUR, start=int(feed.ts[step])))
    fault, outage = noc.until()
    assert (fault.since, outage.since, outage.is_outage) == (feed.ts[63], feed.ts[88], True)
    assert noc.engine.detection.memory.cells["usual_silences"][0] == 0


def test_maintenance_closes_what_is_open_and_teaches_the_baselines_nothing(by_second):
    feed = of_ues(1200, first_second=1500, seed=1)
    lose_power(feed, slice(100, None), 25)
    noc, [action] = Operator(by_second, feed), actions.maintenance("c", HOUR)
    noc.until(150)
    opened = {it.id for it in noc.engine.incidents.open()}
    closes = noc.give(action, now=action.ts)
    assert {(it.id, it.reason) for it in closes} == {(id, "maintenance") for id in opened}
    assert any(it.ue for it in closes)
    learned, count = noc.engine.detection.memory.baselines.tobytes(), len(noc.events)
    noc.until(1100)
    assert (noc.engine.detection.memory.baselines.tobytes(), len(noc.events)) == (learned, count)
    noc.engine.apply_controls(
        noc.engine.detection.feedback.end_holds(0, action.span[1], NO_SILENCE)
    )
    assert len(noc.until(1115)) == 1


def test_a_silence_becomes_an_outage_only_a_timeout_after_maintenance_has_ended(by_second):
    noc = Operator(by_second, of_ues(50, first_second=1500))
    engine, cell, [action] = noc.engine, np.array([0]), actions.maintenance("c", HOUR)
    noc.until()
    (first,) = engine.handle_silence(cell, 70 * SECOND).incidents
    (close,) = noc.give(action, action.ts, np.array([80 * SECOND]))
    assert (close.id, close.reason) == (first.id, "maintenance")
    assert engine.handle_silence(cell, HOUR).incidents == []
    engine.apply_controls(engine.detection.feedback.end_holds(0, action.span[1], np.array([HOUR])))
    assert engine.handle_silence(cell, HOUR + 59 * SECOND).incidents == []
    (second,) = engine.handle_silence(cell, HOUR + 61 * SECOND).incidents
    assert second.is_outage and second.id != first.id


def test_an_outage_that_lasts_into_planned_maintenance_closes_then(by_second):
    noc = Operator(by_second, of_ues(50))
    engine, cell = noc.engine, np.array([0])
    noc.give(*actions.maintenance("c", HOUR, start=MONDAY + HOUR))
    noc.until()
    assert len(engine.handle_silence(cell, 70 * SECOND).incidents) == 1
    reached = [
        engine.apply_controls(engine.detection.feedback.reach_maintenance(0, np.array([silent_ms])))
        for silent_ms in (HOUR / 2, HOUR)
    ]
    assert [[it.reason for _, it in found] for found in reached] == [[], ["maintenance"]]
    assert engine.handle_silence(cell, 2 * HOUR).incidents == []
    assert len(engine.handle_silence(cell, 2 * HOUR + 20 * SECOND).incidents) == 1


def play(new_engine, stream, plan, places, restart):
    """Each entry of `plan` is an action that is made from the events so far, at a place."""
    engine, events, scores, given = new_engine(), [], [], []
    parts = cut(stream, [place for place, *_ in plan])
    for number, (part, step) in enumerate(zip(parts, [*plan, None], strict=True)):
        for batch in cut(part, places):
            if restart:
                snapshot, engine = engine.snapshot(), new_engine()
                engine.restore(snapshot)
            outcome = engine.process(records(batch))
            events += outcome.incidents
            scores += outcome.scores.score.tolist()
        if step and (action := make(step, events, given)):
            given.append(replace(action, id=str(number), ts=0))
            cells = engine.detection.feedback.apply(given[-1], 0, 0, NO_SILENCE)
            events += [event for _, event in engine.apply_controls(cells)]
    events += engine.finish()
    return scores, sorted(events, key=lambda it: (it.id, it.event, it.ts))


def make(step, events, given):
    _, kind, number = step
    latest = {it.id: it for it in events if it.ue is None}
    if kind == "accept" and latest:
        return actions.accept(latest[sorted(latest)[number % len(latest)]])
    if kind == "undo" and (standing := [it for it in given if it.kind != "undo"]):
        return actions.undo(standing[number % len(standing)])
    start = None if kind == "hold" else T0 + 10 * number
    return actions.maintenance("ab"[number % 2], 1 + number % DAY, start=start)[0]


kinds = st.sampled_from(["accept", "accept", "undo", "hold", "planned"])
plans = st.lists(st.tuples(st.integers(0, 10**6), kinds, st.integers(0, 9000)), max_size=5)
places = st.lists(st.integers(0, 10**6), max_size=6)


@settings(max_examples=80)
@given(st.sampled_from([level_engine, learning_engine]), streams(), plans, places, st.booleans())
def test_batch_sizes_and_restarts_change_nothing_under_feedback(
    engine, stream, plan, places, restart
):
    scores, events = play(engine, stream, plan, [], False)
    parts = play(engine, stream, plan, places, restart)
    np.testing.assert_allclose(parts[0], scores, atol=1e-4)
    assert parts[1] == events
    opened, closed = ([it.id for it in events if it.event == kind] for kind in ("open", "close"))
    assert opened == closed
