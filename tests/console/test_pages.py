"""The pages and the buttons, over HTTP, on Apache Kafka."""

import re
from html import unescape
from urllib.parse import quote, quote_plus

import pytest

from ranwatch import actions
from ranwatch.bundle.store import demo_bundle, read_manifest
from ranwatch.console import server, states
from ranwatch.kafka.action_log import read_actions, write_actions
from tests.console.building import START, console, excerpt, incident, outage, publish, summary
from tests.servers.process import eventually
from tests.worker.rig import Rig

MANIFEST = read_manifest(demo_bundle())
NAMES = ["c1/B13", "<b>x</b> \"&' é", "a+b 100%?#", "%2F", "..", "line\nend", "{{7*7}}"]
HOUR = 3_600_000


@pytest.fixture(scope="module")
def site(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with Rig(kafka.address, folder) as rig, pytest.MonkeyPatch.context() as patch:
        patch.setattr(states, "_SILENT_MS", HOUR)  # however slow the test is
        patch.setattr(server, "_API_ROWS", 7)
        closed = {"event": "close", "model": MANIFEST.id}
        publish(
            rig,
            incident("past", **closed, excerpt=excerpt(["imsi-1", "imsi-2"])),
            incident("past"),  # a repeat of its open, after the close
            incident("ue", **closed, ue="imsi-1", parent="past", excerpt=excerpt()),
            incident("neighbour", **closed, since=START + 5000, cell="fine", cause="transport"),
            incident("older", **closed, since=START - HOUR, cause="congestion", severity="minor"),
            incident("alike", **closed, since=START - 2 * HOUR, cell="fine"),
            incident("now", since=START + 30_000, cell="bad", severity="major"),
            incident("first-ue", since=START + 29_000, cell="bad", ue="imsi-3"),
            incident("lone-ue", since=START + 29_000, cell="fine", ue="imsi-4"),
            outage(cell="dark", since=START + 20_000),
            *(incident(f"n{n}", **closed, since=0, cell=name) for n, name in enumerate(NAMES)),
            *(incident(f"many{n}", **closed, since=START - 9 * HOUR, cell="m") for n in range(60)),
            *(summary(s, sinr=20 if s < 0 else -4 if s < 10 else 22) for s in range(-30, 40)),
            *(summary(s, name) for name in ("fine", "bad", "dark", *NAMES) for s in (38, 39)),
            summary(cell="new", learning=True),
            summary(cell="planned"),
        )
        publish(rig, summary(cell="quiet"), timestamp=actions.now_ms() - 2 * HOUR)
        write_actions(rig.kafka, actions.maintenance(["planned"], HOUR))
        with console(rig.kafka, folder, model=demo_bundle()) as client:
            client.shows("/", "Live")
            client.kafka = rig.kafka
            yield client


def links(page, folder):
    return [unescape(it) for it in re.findall(rf'href="(/{folder}/[^"]*)"', page.html)]


def ids(page):
    return [link.rpartition("/")[2] for link in links(page, "incidents")]


def test_the_network_page_has_each_state_and_the_open_incidents_first(site):
    page = site.request("/")
    assert "3 of 14 cells need attention" in page.text
    assert "1 Degraded 2 Silent 1 In maintenance 1 Learning 9 Healthy" in page.text
    assert ids(page)[:3] == ["o1", "now", "lone-ue"]  # the cell's incident speaks for first-ue
    assert "first-ue" not in ids(page)
    assert "Open for 10 s" in page.text  # by the records' time, and not by years
    assert links(site.request("/?state=silent"), "cells") == ["/cells/dark", "/cells/quiet"]


def test_an_incident_shows_its_cause_kpis_ues_regimes_and_related_incidents(site):
    page = site.request("/incidents/past")
    for words in (
        "Recovered after 10 s Interference in c1 sinr fell to -4.",
        "Check the noise for each PRB",
        "Before 20 During, worst -4 After 22 Expected 15 to 25",
        "imsi-1 Recovered after 10 s imsi-2",
        f"Regime 2 {MANIFEST.regimes[2].description} 0% before, 100% during",
        "Before 5 During, worst 45 At the end 45",
        "at the same time Critical Transport problem in fine",
        "Earlier incidents of this cell Minor Congestion in c1",
        "in other cells See all Critical Interference in fine",
    ):
        assert words in page.text
    assert "first-ue" in ids(site.request("/incidents/now"))
    assert "Before 21 During, worst -5" in site.request("/incidents/ue").text  # the UE's own values


def test_an_outage_is_drawn_as_reports_that_stop(site):
    assert "Outage in dark" in (text := site.request("/incidents/o1").text)
    assert "During, worst 0 Expected 5" in text and "Check the site's power" in text


def test_every_link_leads_to_a_page(site):
    seen, waiting = set(), {"/", "/incidents?of=all"}
    while waiting:
        seen.add(path := waiting.pop())
        page = site.request(path)
        assert page.status == 200, path
        assert not re.search(r"\b(nan|inf|None[^.\s])", page.html), path
        found = re.findall(r'(?:href|src)="([^"#]+)', page.html)
        assert all(link.startswith("/") and link[1:2] != "/" for link in found)
        waiting |= {unescape(link) for link in found if not re.search(r"many\d", link)} - seen
    assert len(seen) > 60


@pytest.mark.parametrize("name", NAMES)
def test_any_name_leads_to_its_own_cell_and_stays_text(site, name):
    number = NAMES.index(name)
    [link] = links(site.request(f"/incidents/n{number}"), "cells")
    for path in {link, f"/cells/{quote_plus(name)}"}:  # the second is how an alert writes it
        page = site.request(path)
        assert ids(page) == [f"n{number}"]
        assert f"Cell {name}".replace("\n", r"\n") in page.text
        assert "<b>x" not in page.html


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cell=FIN", ["neighbour", "alike"]),
        ("in=c1", ["past", "older"]),
        ("cause=transport", ["neighbour"]),
        ("severity=minor", ["older"]),
        ("state=open&of=ues&in=fine", ["lone-ue"]),
        ("from=2020-09-13T12:26:51&to=2020-09-13T12:27:05", ["o1", "neighbour"]),
        (f"cell={quote('%')}", ["n3", "n2"]),
        (f"cell={quote(chr(39))}+OR+1", []),
    ],
)
def test_search(site, query, expected):
    assert ids(site.request(f"/incidents?{query}")) == expected


def test_pages_of_a_search_and_the_api_have_each_incident_once(site):
    first = site.request("/incidents?in=m")
    [older] = re.findall(r'href="([^"]*before=[^"]*)"', first.html)
    assert sorted(ids(first) + ids(site.request(unescape(older)))) == sorted(
        f"many{n}" for n in range(60)
    )
    events = site.incidents()
    assert len(events) == len({event["id"] for event in events}) == 76
    assert [event["event"] for event in events if event["id"] == "past"] == ["close"]


@pytest.mark.parametrize("query", ["from=noon", "cause=x", "before=1", "to=99999-01-01", "of=1"])
def test_a_bad_search_is_explained(site, query):
    for path in ("/incidents", "/api/incidents"):
        page = site.request(f"{path}?{query}")
        assert page.status == 400 and query.split("=")[0] in page.text


def test_each_button_reaches_kafka_once_and_can_be_undone(site):
    def given():
        return [it for it in read_actions(site.kafka) if it.cell == "bad"]

    for _ in range(2):  # a double click
        answer = site.post(kind="acknowledge", incident="now", note="<i>Ann</i>")
    assert (answer.status, answer.headers["Location"]) == (303, "/incidents/now#respond")
    assert "Acknowledged <i>Ann</i>" in site.request("/incidents/now").text
    site.post(kind="accept", incident="now", scope="level")
    site.post(kind="maintenance", cell="bad", duration="2h")
    assert "It opens no incidents until" in site.request("/cells/bad").text
    acknowledged, accepted, planned = given()
    assert (acknowledged.incident, accepted.scope, planned.duration_ms) == (
        "now",
        "level",
        2 * HOUR,
    )
    for action in given():
        site.post(kind="undo", action=action.id)
    assert actions.in_force(given()) == []
    assert "It has an open incident" in site.request("/cells/bad").text
    assert site.request("/actions").text.count("Undone") == 3


def test_an_action_from_the_command_line_shows(site):
    write_actions(site.kafka, [actions.acknowledge(incident("older"), note="from a shell")])
    eventually(lambda: "from a shell" in site.request("/incidents/older").text)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"kind": "maintenance", "cell": "c1", "duration": "soon"}, "not a duration"),
        ({"kind": "maintenance", "duration": "1h"}, "cell"),
        ({"kind": "accept", "incident": "lone-ue"}, "of one UE"),
        ({"kind": "acknowledge", "incident": "none"}, "no such incident"),
        ({"kind": "undo", "action": "none"}, "no such action"),
        ({"kind": "other"}, "not a form"),
    ],
)
def test_a_bad_form_is_explained(site, form, words):
    page = site.post(**form)
    assert page.status == 400 and "Nothing was changed" in page.text and words in page.text


def test_only_a_post_from_the_console_itself_changes_anything(site):
    before, path = read_actions(site.kafka), "/actions?kind=maintenance&cell=c1&duration=1h"
    assert site.request(path).status == 200
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert site.request(path, "POST", {}, **origin).status == 403
    other = {"Host": "other.example", "Origin": "http://other.example"}
    assert site.request(path, "POST", {}, **other).status == 403
    assert read_actions(site.kafka) == before
