import msgspec
import pytest
from confluent_kafka import Message

from ranwatch import actions
from ranwatch.actions import ActionError
from ranwatch.events import Blame, Incident
from ranwatch.kafka.action_log import ActionLog

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
NIGHT = 20_000 * DAY + 2 * HOUR


def incident(since, lasted=None, kpi="latency", **fields):
    state = {"event": "open"} if lasted is None else {"event": "close", "reason": "recovered"}
    usual = {"id": f"i{since}", "cell": "c", "ue": None, "severity": "major", "model": "m"}
    return Incident(
        **(usual | state | fields),
        **{"since": since, "ts": since + (lasted or 0), "score": 2.0, "ues": 3},
        kpis=[Blame(kpi, 80.0, 20.0)],
    )


@pytest.mark.parametrize(
    ("lasted", "others", "scope", "span"),
    [
        (HOUR, [], "daily", (0, HOUR)),
        (2 * DAY, [], "level", (0, 2 * DAY)),
        (None, [], "auto", (0, 0)),
        (None, [incident(NIGHT - DAY, HOUR)], "daily", (0, HOUR)),
        (None, [incident(NIGHT - DAY, HOUR, "rsrp")], "auto", (0, 0)),
        (None, [incident(NIGHT - DAY, HOUR, cell="other")], "auto", (0, 0)),
        (None, [incident(NIGHT - DAY // 2, HOUR)], "auto", (0, 0)),
        (MINUTE, [incident(NIGHT + 5 * MINUTE, MINUTE)], "daily", (0, 6 * MINUTE)),
        (MINUTE, [incident(NIGHT - 5 * MINUTE, MINUTE)], "daily", (-5 * MINUTE, MINUTE)),
        (MINUTE, [incident(NIGHT + 5 * MINUTE)], "auto", (0, 0)),
    ],
)
def test_a_plain_accept_chooses_from_the_incident_and_its_neighbours(lasted, others, scope, span):
    action = actions.accept(incident(NIGHT, lasted), others)
    assert (action.scope, action.span) == (scope, (NIGHT + span[0], NIGHT + span[1]))


def test_a_ues_incident_stands_for_its_cells():
    of_cell = incident(NIGHT, HOUR)
    of_ue = incident(NIGHT + 1, MINUTE, ue="7", parent=of_cell.id)
    assert actions.accept(of_ue, [of_cell]).incident == of_cell.id
    with pytest.raises(ActionError, match="is of one UE"):
        actions.accept(of_ue)


def test_what_cannot_be_done_is_refused_with_the_cause():
    with pytest.raises(ActionError, match="end is not known"):
        actions.accept(incident(NIGHT), scope="daily")
    with pytest.raises(ActionError, match="366 days"):
        actions.maintenance(["c"], 400 * DAY)
    with pytest.raises(ActionError, match="note"):
        actions.acknowledge(incident(NIGHT), note="x" * 1001)
    with pytest.raises(ActionError, match="is an undo"):
        actions.undo(actions.undo(actions.acknowledge(incident(NIGHT))))


def test_an_action_is_in_force_until_it_is_undone_or_over():
    [now], [later] = actions.maintenance("a", HOUR), actions.maintenance("b", HOUR, start=NIGHT)
    seen = actions.acknowledge(incident(NIGHT))
    given = [now, later, seen]
    assert actions.in_force(given) == given
    assert actions.in_force([actions.undo(seen), *given], now.ts + HOUR) == [later]
    assert [actions.in_maintenance(given, cell) for cell in "ab"] == [now, None]
    assert actions.in_maintenance(given, "b", cell_time=NIGHT) == later


def test_the_log_skips_what_is_no_action_and_applies_tombstones():
    first, second = actions.maintenance(["a", "b"], HOUR)
    good = msgspec.json.encode(first)
    bad = [b"", b"\xff", b"[]", good.replace(b'"version":1', b'"version":2')]
    bad += [good.replace(b"maintenance", b"accept"), good.replace(b"3600000", b"-1")]
    log = ActionLog()
    values = [*bad, good, good, msgspec.json.encode(second)]
    assert log.add(Message(topic="t", partition=0, offset=0, value=v) for v in values) == [
        first,
        second,
    ]
    log.add([Message(key=first.id.encode())])
    assert (log.actions(), log.skipped) == ([second], len(bad))
