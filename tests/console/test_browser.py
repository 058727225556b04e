"""The console in Chromium, on Apache Kafka."""

import sys

import pytest

from ranwatch.console import states
from ranwatch.events import Blame
from ranwatch.kafka.action_log import read_actions
from tests.console.building import (
    START,
    ConsoleProcess,
    console,
    excerpt,
    incident,
    publish,
    summary,
)
from tests.servers.browser import Browser
from tests.servers.process import eventually
from tests.worker.rig import traffic

HOSTILE = "<img src=x onerror=alert(1)>/" + "W" * 120
# A console for which a cell is silent after 4 s, so that the test need not wait for 15.
IMPATIENT = (
    "from ranwatch import cli; from ranwatch.console import states; "
    "states._SILENT_MS = 4000; cli.main()"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        quicker = "{ const wait = setTimeout; setTimeout = (then, ms) => wait(then, ms / 5) }"
        browser.call("Page.addScriptToEvaluateOnNewDocument", source=quicker)
        yield browser


@pytest.fixture
def site(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(states, "_SILENT_MS", 3_600_000)
    with console(rig.kafka, tmp_path) as site:
        yield site


def test_one_page_lives_through_restarts_of_the_console_and_of_the_worker(rig, browser):
    seconds = list(traffic(20, cells=2))
    process = ConsoleProcess(rig.folder / "console", rig.kafka)
    process.line[:3] = [sys.executable, "-c", IMPATIENT]
    site, worker = rig.enter_context(process).client, rig.worker().ready()
    browser.open(site.address)
    browser.run("window.isSamePage = true")
    browser.shows("No worker has reported yet")
    rig.send(seconds[:5])
    browser.shows("2 cell incidents")
    [first, second] = site.incidents(of="cells")
    site.post(kind="acknowledge", incident=first["id"])

    process.kill()
    browser.shows("lost its connection to the console")
    rig.send(seconds[5:7])
    rig.drained()
    worker.kill()
    process.start()
    browser.shows("The last cell summary arrived")
    assert "lost its connection" not in browser.text and "Acknowledged" in browser.text

    rig.worker().ready()
    site.post(kind="maintenance", cell=second["cell"], duration="1h")
    rig.send(seconds[7:])
    browser.shows("Closed for maintenance")
    browser.shows("Data up to 2026-01-01 00:00:19")
    browser.shows("Recovered after")
    assert browser.run("window.isSamePage")
    rig.drained()
    latest = {event["id"]: event for event in sorted(rig.read("incidents"), key=is_close)}
    eventually(lambda: {event["id"]: event for event in site.incidents()} == latest)

    browser.open(f"{site.address}/incidents/{first['id']}")
    widths = "[...document.querySelectorAll('path.observed')].map((it) => it.getBBox().width)"
    assert max(browser.run(widths)) > 500 and "What to check next" in browser.text
    process.process.terminate()
    assert process.process.wait(30) == 0 and "Traceback" not in process.log.read_text()


def is_close(event):
    return event["event"] == "close"


def test_a_link_opened_early_fills_in_and_the_buttons_work_by_keyboard(rig, site, browser):
    browser.open(f"{site.address}/incidents/a1")
    browser.shows("does not have this incident yet")
    publish(rig, incident(), summary(4))
    browser.shows("Open for 5 s")
    assert browser.run("document.title") == "Interference in c1 · ranwatch"

    browser.tab_to("Start maintenance")
    browser.press("Enter")
    browser.tab_to("Note")
    browser.type("new ante")
    publish(rig, incident(event="close", excerpt=excerpt(["u1"])), *map(summary, range(-5, 15)))
    browser.shows("Recovered after")
    browser.type("nna")  # the update has left the form open, the text there, and the focus in it
    browser.press("Enter")
    browser.shows("Maintenance until")
    [action] = read_actions(rig.kafka)
    assert (action.kind, action.cell, action.note) == ("maintenance", "c1", "new antenna")
    browser.tab_to("End now")
    browser.press("Enter")
    browser.shows("What to check next")
    browser.holds("!document.body.innerText.includes('Maintenance until')")
    assert read_actions(rig.kafka)[-1].undoes == action.id


def test_an_update_moves_neither_the_focus_nor_the_view(rig, site, browser):
    publish(rig, *(summary(cell=f"c{n}") for n in range(90)), incident("z", cell="c70"))
    browser.resize(390, 700)
    browser.open(f"{site.address}/?all=1")
    browser.shows("1 of 90 cells")
    browser.run("document.querySelector('a[href=\"/cells/c60\"]').focus()")
    place = "[document.activeElement.pathname, document.activeElement.getBoundingClientRect().top]"
    path, top = browser.run(place)
    publish(rig, *(incident(f"i{n}", cell=f"c{n}") for n in range(4)))
    browser.shows("5 of 90 cells")
    assert browser.run(place) == [path, pytest.approx(top, abs=2)] and browser.run("scrollY") > 500

    browser.run("document.querySelector('a[href=\"/incidents/z\"]').focus()")
    publish(rig, incident("z", "close", cell="c70"))
    browser.shows("4 of 90 cells")
    assert browser.run("document.activeElement.closest('.gone a').pathname") == "/incidents/z"
    browser.press("Tab")
    browser.holds("!document.querySelector('.gone')")


def test_every_page_fits_a_phone_keeps_names_as_text_and_loads_only_its_own(rig, site, browser):
    kpis = Blame(HOSTILE, 1.0, 2.0)
    named = {"cell": HOSTILE, "kpis": [kpis], "summary": HOSTILE, "excerpt": excerpt([HOSTILE])}
    publish(
        rig,
        incident(**named),
        incident("u", **named, ue=HOSTILE, parent="a1", since=START + 1),
        *(summary(s, HOSTILE, kpis={HOSTILE: summary().kpis["sinr"]}) for s in range(-5, 5)),
    )
    site.shows("/", "Live")
    site.post(kind="acknowledge", incident="a1", note=HOSTILE)
    browser.resize(320, 700)
    browser.open("about:blank")  # the last test's page goes on asking for its own console
    browser.events.clear()
    cell = "/cells/" + HOSTILE.replace("/", "%2F")
    for path in ("/", "/incidents/a1", "/incidents/u", cell, "/incidents", "/actions", f"{cell}x"):
        browser.open(site.address + path)
        assert HOSTILE in browser.text
        assert browser.run("document.querySelectorAll('main img').length") == 0
        assert browser.run("document.documentElement.scrollWidth") <= 320, path
    assert browser.errors == []
    assert all(url.startswith((site.address, "data:")) for url in browser.requests)
