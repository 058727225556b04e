import io

from msgspec.structs import replace
from rich.console import Console

from ranwatch.events import Blame, Incident
from ranwatch.views.incidents import headline, line, table

CELL = Incident(
    id="cell",
    event="open",
    ts=1_767_225_601_000,
    since=1_767_225_600_000,
    cell="c1",
    ue=None,
    severity="critical",
    score=4,
    ues=3,
    kpis=[Blame("sinr", 3.1, 18.4)],
    model="m",
)
UE = replace(CELL, id="ue", ue="7", parent="cell", severity="major", ues=1)


def test_a_line_says_where_since_when_how_many_and_which_kpi():
    assert line(CELL) == "00:00:01 incident open (critical) cell c1, 3 UEs: sinr 3.1, expected 18.4"


def test_lines_and_tables_give_the_cause_with_its_figures():
    summary = "Probable interference: sinr is 3.1 (expected 18.4)."
    opened = replace(CELL, cause="interference", summary=summary)
    closed = replace(opened, event="close", reason="recovered")
    assert line(opened).endswith(f"3 UEs: {summary}")
    assert line(closed).endswith(f"recovered after 0:00:01. {summary}")
    Console(file=(screen := io.StringIO()), width=200).print(table([closed], [], "%H"))
    assert summary in screen.getvalue()


def test_an_outage_says_that_the_cell_stopped_reporting():
    outage = replace(CELL, kpis=[Blame("reports", None, 3)])
    assert line(outage).endswith("cell c1, 3 UEs: outage: the cell stopped reporting")


def test_a_ues_incident_is_shown_only_when_it_is_not_part_of_its_cells():
    closed = replace(CELL, event="close")
    assert headline([UE, CELL]) == [CELL]
    assert headline([closed, UE]) == [UE, closed]


def test_names_stay_text_on_a_terminal():
    name = "[red]\x1b]0;x\x07"
    incident = replace(UE, cell=name, ue=name, kpis=[Blame(name, 1, 2)])
    Console(file=(screen := io.StringIO()), width=200).print(table([incident], [], "%H"))
    for shown in (screen.getvalue(), line(incident)):
        assert shown.count(r"[red]\x1b]0;x\x07") == 3


def test_a_ue_with_several_incidents_is_counted_once():
    members = [replace(UE, id=str(number), ue=str(number % 6)) for number in range(16)]
    Console(file=(screen := io.StringIO()), width=200).print(table([CELL], members, "%H"))
    assert " 6 UEs" in screen.getvalue()
