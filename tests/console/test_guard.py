"""Who may use the console."""

import base64
import os
import socket

import pytest

from ranwatch.console.guard import PASSWORD_VARIABLE, Guard
from ranwatch.errors import RanwatchError
from ranwatch.settings import ConsoleSettings, KafkaSettings
from tests.commands import ranwatch
from tests.console.building import console


def login(password):
    return {"Authorization": "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()}


def status(guard, method="GET", **headers):
    refusal = guard.check(method, headers)
    return refusal.status if refusal else 200


@pytest.mark.parametrize("settings", [{}, {"host": "0.0.0.0", "published_on_loopback": True}])
def test_with_no_password_only_names_of_loopback_are_answered(settings):
    guard = Guard(ConsoleSettings(**settings))
    for host in ("127.0.0.1:8480", "LOCALHOST:9000", "[::1]:8480", "localhost"):
        assert status(guard, Host=host) == 200
    for host in ("", "a.example", "127.0.0.1.a.example", "localhost:1@a.example", "192.0.2.1"):
        assert status(guard, Host=host) == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "noc.example"])
def test_beyond_loopback_it_needs_a_password(host, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "")
    with pytest.raises(RanwatchError, match=PASSWORD_VARIABLE):
        Guard(ConsoleSettings(host=host))
    monkeypatch.setenv(PASSWORD_VARIABLE, "sé:cret\n")
    guard = Guard(ConsoleSettings(host=host))
    assert status(guard, Host="noc.example", **login("sé:cret")) == 200
    for wrong in ({}, login(""), login("sé"), {"Authorization": "Basic é"}):
        assert status(guard, Host="noc.example", **wrong) == 401
    sent = {"Host": "noc.example", **login("sé:cret")}
    assert status(guard, "POST", Origin="https://noc.example", **sent) == 200
    assert status(guard, "POST", Origin="https://a.example", **sent) == 403


def test_allowed_hosts_are_the_only_other_names(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "secret")
    guard = Guard(ConsoleSettings(host="0.0.0.0", allowed_host=["NOC.example"]))
    assert status(guard, Host="noc.example:443", **login("secret")) == 200
    assert status(guard, Host="a.example", **login("secret")) == 403


def test_only_the_probe_needs_no_password_and_every_answer_has_the_policy(
    kafka, tmp_path, monkeypatch
):
    monkeypatch.setenv(PASSWORD_VARIABLE, "secret")
    with console(KafkaSettings(broker=kafka.address, output_prefix="none"), tmp_path) as site:
        probe = site.request("/healthz", Host="192.0.2.7:8480")
        assert (probe.status, probe.html) == (200, "ok\n")
        for path in ("/", "/api/incidents", "/static/live.js", "/healthz/", "/cells/healthz"):
            refused, allowed = site.request(path), site.request(path, **login("secret"))
            assert refused.status == 401 and "Basic" in refused.headers["WWW-Authenticate"]
            assert allowed.status in (200, 404)
            for answer in (refused, allowed):
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert site.request("/static/..%2Fguard.py", **login("secret")).status in (403, 404)
        assert site.post(kind="maintenance", cell="c1", duration="1h").status == 401


def test_a_busy_port_is_named_and_a_kubernetes_variable_is_ignored(tmp_path):
    variables = os.environ | {"RANWATCH_CONSOLE_PORT": "tcp://192.0.2.7:8480"}
    refused = ranwatch("console", "--host", "0.0.0.0", env=variables, status=1)
    assert PASSWORD_VARIABLE in refused.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = ranwatch("console", "--port", port, "--store", tmp_path / "store", status=1)
    assert f"127.0.0.1:{port}" in done.stderr and "--port" in done.stderr
