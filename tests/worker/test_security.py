"""Every command against a broker that demands TLS, a login or a certificate, and rights."""

import json
import os
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AclBinding

from ranwatch.errors import BrokerError
from ranwatch.kafka import creation
from ranwatch.kafka.connection import PASSWORD_VARIABLE, admin_config, client_config, list_topics
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from tests.console.building import console, incident, publish, summary
from tests.project.test_install import install
from tests.servers.kafka import Kafka
from tests.servers.process import ROOT, eventually, free_port, program
from tests.worker.comparison import differences, result_key
from tests.worker.rig import RANWATCH, Rig, WorkerProcess, flags, ranwatch, traffic

PASSWORD = "c0rrect-h0rse"
OUTPUTS = ("scores", "incidents", "dead-letter", "checkpoints")
NEW_RIGHTS = [("cells", "WRITE"), ("control", "READ")]
NEW_RIGHTS += [
    (topic, right) for topic in ("baselines", "routes", "forwarded") for right in ("READ", "WRITE")
]
# As docs/operating.md lists them. Nobody may create a topic.
FIRST_RIGHTS = [("kpis", "READ"), ("incidents", "READ"), ("checkpoints", "READ")]
FIRST_RIGHTS += [(topic, "WRITE") for topic in OUTPUTS] + [(None, "READ")]
WORKER_RIGHTS = FIRST_RIGHTS + NEW_RIGHTS


def certify(folder, name, *options):
    openssl = program("openssl", install="apt-get install openssl")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    command = [openssl, "req", "-x509", *key, *files, "-subj", f"/CN={name}", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """Its `open` listener is for the test itself, who is a super user there."""
    folder = tmp_path_factory.mktemp("strict")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify(folder, "ca")
    certify(folder, "stranger")
    certify(folder, "client", *signed)
    certify(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    pair = [(folder / f"broker.{kind}").read_text() for kind in ("key", "crt")]
    (folder / "broker.pem").write_text("".join(pair))
    (folder / "password").write_text(f"{PASSWORD}\n")
    users = [f"SCRAM-SHA-{bits}=[name=client,password={PASSWORD}]" for bits in (256, 512)]
    broker = Kafka(folder, {}, [f"--add-scram={user}" for user in users], "SASL_SSL")
    mutual = f"127.0.0.1:{free_port()}"
    properties = broker.properties
    internal = properties["advertised.listeners"].partition("INTERNAL://")[2]
    properties["listeners"] += f",MUTUAL://{mutual}"
    properties["advertised.listeners"] += f",MUTUAL://{mutual}"
    properties["listener.security.protocol.map"] += ",MUTUAL:SSL"
    login = "org.apache.kafka.common.security.{0}.{1}LoginModule required {2};".format
    properties |= {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.client.plain.sasl.jaas.config": login(
            "plain", "Plain", f'user_client="{PASSWORD}"'
        ),
        "listener.name.client.scram-sha-256.sasl.jaas.config": login("scram", "Scram", ""),
        "listener.name.client.scram-sha-512.sasl.jaas.config": login("scram", "Scram", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "group.max.session.timeout.ms": 60_000,
        "super.users": "User:ANONYMOUS",
    }
    trust = {"tls_ca": folder / "ca.crt"}
    user = {"sasl_user": "client", "sasl_password_file": folder / "password"}
    pair = {"tls_cert": folder / "client.crt", "tls_key": folder / "client.key"}
    with broker:
        yield SimpleNamespace(
            folder=folder,
            open=internal,
            sasl={"broker": broker.address, **trust, **user},
            mutual={"broker": mutual, **trust, **pair},
        )


@pytest.fixture
def rig(strict, tmp_path):
    with Rig(strict.open, tmp_path) as rig:
        yield rig


def allow(rig, rights):
    """A right is on one of the rig's topics, or with None on its group."""
    acls = [
        AclBinding(
            "topic" if topic else "group",
            f"{rig.name}.{topic}" if topic else rig.name,
            *("literal", "User:client", "*", operation, "allow"),
        )
        for topic, operation in rights
    ]
    for answer in rig.admin.create_acls(acls).values():
        answer.result()


@pytest.mark.parametrize("way", ["sasl", "mutual"])
def test_every_command_works_with_the_fewest_acls_on_topics_made_beforehand(rig, strict, way):
    allow(rig, [*WORKER_RIGHTS, ("kpis", "WRITE")])
    access = getattr(strict, way)
    for records in traffic(7):
        rig.note(records)

    def command(*arguments):
        done = ranwatch(*arguments, *flags(**rig.place | access))
        assert done.returncode == 0 and PASSWORD not in done.stdout + done.stderr, done.stderr
        return done.stdout

    command("replay", rig.capture, "--speed=0")
    first = rig.worker(**access)
    rig.drained()
    first.stop()
    second = rig.worker(**access, line=1.0001)  # it reads the checkpoints, and the incidents
    second.says("resumed 12 series")
    assert all(found.expected and found[2:] == ([], []) for found in rig.compare())
    shown = {json.loads(line)["id"] for line in command("incidents", "--json").splitlines()}
    assert shown & rig.unclosed()
    command("record", "--out", recording := rig.folder / "recording.jsonl")
    sent = sum(rig.ends())
    assert len(recording.read_bytes().splitlines()) == sent

    with socket.socket(type=socket.SOCK_DGRAM) as gnb:
        gnb.bind(("127.0.0.1", 0))
        port = gnb.getsockname()[1]
    line = [*RANWATCH, "bridge", f"udp://127.0.0.1:{port}", *flags(**rig.place | access)]
    bridge = WorkerProcess(rig.folder / "bridge", line)
    bridge.ready_line = ""
    with bridge, socket.socket(type=socket.SOCK_DGRAM) as gnb:
        report = {"timestamp": 1.8e9, "ue_list": [{"ue_container": {"pci": 1, "rnti": 1, "ri": 1}}]}
        address = ("127.0.0.1", port)
        eventually(
            lambda: gnb.sendto(json.dumps(report).encode(), address) and sum(rig.ends()) > sent
        )
        bridge.stop()
    second.stop()
    assert PASSWORD not in first.said + second.said + bridge.said


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "mutual"])
def test_both_clients_log_in_in_each_way_and_create_what_they_may(rig, strict, way, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    login = strict.sasl | {"sasl_mechanism": way, "sasl_password_file": None}
    settings = KafkaSettings(**(strict.mutual if way == "mutual" else login))
    settings = replace(settings, topic=f"{rig.name}.new")
    with pytest.raises(BrokerError, match=f"Topic {settings.topic} is not at"):
        ensure_topics(settings, [settings.topic])
    allow(rig, [("new", "CREATE"), ("new", "WRITE")])
    ensure_topics(settings, [settings.topic])
    assert len(rig.places(settings.topic)) == settings.partitions


def test_a_failure_to_create_a_topic_gives_its_cause(strict, monkeypatch):
    def suspicious(settings):
        config = admin_config(settings)
        config["ssl_context"].verify_flags |= ssl.VERIFY_X509_STRICT
        return config | {"bootstrap_timeout_ms": 1000}

    monkeypatch.setattr(creation, "admin_config", suspicious)
    with pytest.raises(BrokerError, match="certificate verify failed"):
        ensure_topics(KafkaSettings(**strict.sasl), ["ranwatch.kpis"])


def test_the_newest_python_creates_topics_through_a_private_ca_and_scores(rig, strict, tmp_path):
    python = program("python3.14", install="micromamba install -c conda-forge python=3.14")
    launcher = [*("env", "-u", "PYTHONPATH"), install(ROOT, tmp_path, python)]
    allow(rig, [*WORKER_RIGHTS, ("scores", "CREATE")])
    rig.send(traffic(7))
    rig.admin.delete_topics([rig.kafka.scores_topic])[rig.kafka.scores_topic].result()
    eventually(lambda: rig.kafka.scores_topic not in list_topics(rig.kafka))
    worker = rig.worker(launcher, **strict.sasl)
    rig.assert_undisturbed()
    worker.stop()
    assert "was created" in worker.said and "Warning" not in worker.said


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        ((None, "READ"), "Group authorization failed"),
        (("kpis", "READ"), "Topic authorization failed"),
        (("scores", "WRITE"), "did not accept a message for topic"),
        (("incidents", "READ"), "Cannot read topic"),
    ],
)
def test_a_missing_acl_stops_the_worker_and_is_named(rig, strict, lacking, words):
    rights = [right for right in WORKER_RIGHTS if right != lacking]
    allow(rig, [*rights, (lacking[0], "DESCRIBE")])
    rig.send(traffic(1))
    worker = rig.worker(**strict.sasl)
    assert words in worker.fails() and "Traceback" not in worker.said


@pytest.mark.parametrize("topics", ["missing", "visible", "readable"])
def test_a_worker_with_the_first_releases_acls_goes_on_and_says_so_once(rig, strict, topics):
    names = rig.kafka.cells_topic, rig.kafka.baselines_topic, rig.kafka.control_topic
    extra = {"visible": "DESCRIBE", "readable": "READ"}.get(topics)
    rights = [("cells", extra), ("baselines", extra), ("control", "DESCRIBE")]
    allow(rig, FIRST_RIGHTS + rights * bool(extra))
    if topics == "missing":
        for deletion in rig.admin.delete_topics(list(names)).values():
            deletion.result()
    often = (
        "from ranwatch import cli; import ranwatch.kafka.optional_topic as t; t._RETRY_SECONDS = 1"
    )
    worker = rig.worker([sys.executable, "-c", f"{often}; cli.main()"], **strict.sasl)
    for records in traffic(7):
        rig.send([records])
        rig.drained()
    assert [worker.total("topic_unusable", topic=name) for name in names] == [1, 1, 1]
    assert [worker.said.count(f"Cannot use topic {name}") for name in names] == [1, 1, 1]
    results, events, _ = rig.scored()
    assert differences(results, rig.each("scores"), result_key)[1:] == (0, [], [])
    assert {event["id"] for event in events} == rig.unclosed()

    ensure_topics(rig.kafka, names)
    allow(rig, NEW_RIGHTS)
    later = islice(traffic(600), 7, None)
    eventually(
        lambda: rig.send([next(later)]) or time.sleep(0.2) or not worker.total("topic_unusable")
    )
    assert rig.read("cells") and sum(rig.ends(rig.kafka.baselines_topic))


def test_a_worker_that_may_not_forward_refuses_what_would_scatter_a_cell(rig, strict):
    allow(rig, FIRST_RIGHTS)
    (records,) = traffic(1, cells=1, ues=1)
    for value, key, partition in zip(rig.note(records), [None, "a", "b"], range(3), strict=False):
        rig.sender.send(rig.kafka.topic, [key], [value], partition=partition)
    rig.sender.flush()
    worker = rig.worker(**strict.sasl)
    rig.drained()
    assert sorted(it["cause"] for it in rig.read("dead-letter")) == ["no_key", "varying_key"]
    assert len(rig.read("scores")) == worker.total("topic_unusable", topic=rig.kafka.routes_topic)


def test_the_console_needs_no_group_and_says_when_it_may_not_give_an_action(rig, strict):
    allow(rig, [("incidents", "READ"), ("cells", "READ"), ("control", "READ")])
    publish(rig, incident(), summary(interval_ms=3_600_000))
    with console(KafkaSettings(**rig.place | strict.sasl), rig.folder) as site:
        site.shows("/", "1 of 1 cell needs attention")
        refused = site.post(kind="acknowledge", incident="a1")
        assert refused.status == 503 and "Check that its user has a Write ACL" in refused.text
        assert "Acknowledged" not in site.request("/incidents/a1").text
        allow(rig, [("control", "WRITE")])
        eventually(lambda: site.post(kind="acknowledge", incident="a1").status == 303)


def test_a_session_that_the_broker_does_not_allow_is_named(rig):
    assert "--session-seconds that the broker allows" in rig.worker(session_seconds=61).fails()


def test_nothing_is_sent_unless_both_sides_are_who_they_should_be(strict, tmp_path):
    (tmp_path / "wrong").write_text("wr0ng-h0rse")
    stranger = {
        "tls_cert": strict.folder / "stranger.crt",
        "tls_key": strict.folder / "stranger.key",
    }
    by_name = strict.sasl["broker"].replace("127.0.0.1", "localhost")
    cases = [
        (strict.sasl | {"sasl_password_file": tmp_path / "wrong"}, "refused the login"),
        (strict.sasl | {"sasl_password_file": None}, "needs a password"),
        (strict.sasl | {"sasl_user": None}, "give --sasl-user"),
        (strict.sasl | {"tls_ca": stranger["tls_cert"]}, "certificate verify failed"),
        (strict.sasl | {"tls_ca": None, "tls": True}, "certificate verify failed"),
        (strict.sasl | {"broker": by_name}, "certificate verify failed"),
        (strict.sasl | {"tls_ca": tmp_path / "wrong"}, "readable, unencrypted PEM"),
        (strict.mutual | {"tls_key": stranger["tls_key"]}, "readable, unencrypted PEM"),
        (strict.mutual | {"tls_cert": None}, "give --tls-cert"),
        (strict.mutual | {"tls_cert": None, "tls_key": None}, "Cannot reach"),
        (strict.mutual | stranger, "Cannot reach"),
        # Asking for TLS never yields plaintext, though this listener would answer it.
        ({"broker": strict.open, "tls": True}, "Cannot reach"),
        ({"broker": f"PLAINTEXT://{strict.open}", "tls": True}, "Cannot reach"),
    ]

    def refusal(case):
        with pytest.raises(BrokerError) as error:
            list_topics(KafkaSettings(**case[0]))
        return str(error.value)

    assert PASSWORD_VARIABLE not in os.environ
    with ThreadPoolExecutor(len(cases)) as pool:
        for (_, words), said in zip(cases, pool.map(refusal, cases), strict=True):
            assert words in said and "h0rse" not in said


@pytest.mark.parametrize("setting", ["tls", "tls_ca", "tls_cert"])
@pytest.mark.parametrize("user", [None, "client"])
def test_any_tls_setting_turns_tls_on_in_both_clients(strict, setting, user, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    value = True if setting == "tls" else strict.folder / "broker.pem"
    settings = KafkaSettings(**{setting: value}, sasl_user=user)
    protocol = "SASL_SSL" if user else "SSL"
    assert client_config(settings)["security.protocol"] == protocol
    assert admin_config(settings)["security_protocol"] == protocol
    assert admin_config(settings)["ssl_context"].check_hostname


@pytest.mark.parametrize("config", [client_config, admin_config])
def test_a_password_is_sent_unencrypted_only_on_request(config, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    settings = KafkaSettings(sasl_user="client", sasl_mechanism="PLAIN")
    with pytest.raises(BrokerError, match="--allow-cleartext-password"):
        config(settings)
    assert "SASL_PLAINTEXT" in config(replace(settings, allow_cleartext_password=True)).values()


def test_plain_in_any_case_is_refused_before_a_connection_is_made():
    with socket.create_server(("127.0.0.1", 0)) as server:
        login = flags(sasl_user="client", sasl_mechanism="plain")
        broker = f"--broker=127.0.0.1:{server.getsockname()[1]}"
        done = ranwatch("incidents", broker, *login, env=os.environ | {PASSWORD_VARIABLE: PASSWORD})
        assert done.returncode == 1 and "unencrypted" in done.stderr
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
