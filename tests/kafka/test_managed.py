"""Apache Kafka, set up as a managed service is: with a policy for topics, and OAuth over TLS."""

import base64
import json
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from ranwatch.errors import BrokerError
from ranwatch.kafka.connection import client_config, list_topics
from ranwatch.kafka.topics import ensure_topics, topic_configs
from ranwatch.settings import KafkaSettings
from tests.servers.kafka import Kafka, jars
from tests.servers.process import ROOT, eventually, free_port, program
from tests.worker.rig import Rig, traffic
from tests.worker.test_security import certify

SECRET = "c0rrect-h0rse"
REJECTED = {"segment.ms", "segment.bytes", "delete.retention.ms", "min.cleanable.dirty.ratio"}


class KafkaWithPolicy(Kafka):
    def command(self):
        javac = program("javac", install="apt-get install default-jdk-headless")
        source = ROOT / "tests" / "servers" / "ManagedPolicy.java"
        subprocess.run([javac, "-cp", f"{jars()}/*", "-d", self.folder, source], check=True)
        self.properties["create.topic.policy.class.name"] = "ManagedPolicy"
        self.plugins = [self.folder]
        return super().command()


class TokenEndpoint(BaseHTTPRequestHandler):
    """Gives unsigned tokens, which Kafka's default validator accepts, for the right secret."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        claims = {"sub": "client", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(f"{base64.urlsafe_b64encode(it).decode().rstrip('=')}." for it in parts)
        is_known = login == f"client:{SECRET}"
        body = json.dumps({"access_token": token} if is_known else {"error": "invalid_client"})
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("managed")
    certify(folder, "broker", "-addext", "subjectAltName=IP:127.0.0.1")
    certificate, key, pair = (folder / f"broker.{kind}" for kind in ("crt", "key", "pem"))
    pair.write_text(key.read_text() + certificate.read_text())
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pair,
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.client.oauthbearer.sasl.jaas.config": f"{module} required;",
    }
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair)
    with (
        KafkaWithPolicy(folder, properties, protocol="SASL_SSL") as broker,
        ThreadingHTTPServer(("127.0.0.1", free_port()), TokenEndpoint) as tokens,
    ):
        tokens.socket = context.wrap_socket(tokens.socket, server_side=True)
        threading.Thread(target=tokens.serve_forever, daemon=True).start()
        (config := folder / "client.properties").write_text(
            f"sasl.oauthbearer.token.endpoint.url = https://127.0.0.1:{tokens.server_port}/token\n"
            f"sasl.oauthbearer.client.id=client\nsasl.oauthbearer.client.secret={SECRET}\n\n"
            f"# The endpoint's authority\nhttps.ca.location={certificate}\n"
        )
        login = {"tls_ca": certificate, "sasl_mechanism": "OAUTHBEARER", "kafka_config": config}
        yield SimpleNamespace(
            open={"broker": broker.properties["advertised.listeners"].partition("INTERNAL://")[2]},
            oauth={"broker": broker.address, **login},
        )
        tokens.shutdown()


def own_settings(admin, topic):
    resource = ConfigResource("topic", topic)
    entries = admin.describe_configs([resource])[resource].result().values()
    return {entry.name: entry.value for entry in entries if entry.source == 1}  # the topic's own


@pytest.mark.parametrize("way", ["open", "oauth"])  # with kafka-python, and with librdkafka
def test_topics_get_all_the_settings_that_the_service_allows(managed, way, caplog):
    settings = KafkaSettings(**getattr(managed, way), topic=f"{way}.kpis", output_prefix=way)
    wanted = topic_configs(settings)
    ensure_topics(settings, list(wanted))
    assert dict.fromkeys(wanted, settings.partitions).items() <= list_topics(settings).items()
    admin = AdminClient(client_config(KafkaSettings(**managed.open)))
    for name, config in wanted.items():
        allowed = {key: str(value) for key, value in config.items() if key not in REJECTED}
        assert own_settings(admin, name) == allowed
    assert f"Kafka rejects segment.ms=3600000 for topic {way}.kpis" in caplog.text
    assert f"topic {way}.incidents" not in caplog.text


@pytest.mark.parametrize("way", ["open", "oauth"])
def test_a_topic_is_not_created_without_a_setting_that_it_needs(managed, way):
    settings = KafkaSettings(**getattr(managed, way), output_prefix="plain")
    with pytest.raises(BrokerError, match=r"plain\.checkpoints .* This tier has no compaction"):
        ensure_topics(settings, [settings.checkpoints_topic])
    with pytest.raises(BrokerError, match="replication factor of 2"):
        ensure_topics(replace(settings, replicas=2), [settings.incidents_topic])
    assert not [name for name in list_topics(settings) if name.startswith("plain.")]


def test_a_worker_logs_in_with_oauth_and_creates_a_topic_and_scores(managed, tmp_path):
    with Rig(managed.open["broker"], tmp_path) as rig:
        rig.send(traffic(4))
        rig.admin.delete_topics([rig.kafka.scores_topic])[rig.kafka.scores_topic].result()
        eventually(lambda: rig.kafka.scores_topic not in list_topics(rig.kafka))
        worker = rig.worker(**managed.oauth, kafka_property="compression.codec=none")
        rig.assert_undisturbed()
        worker.stop()
        assert "was created" in worker.said and SECRET not in worker.said
        # The property has replaced our own lz4: Kafka's log holds the JSON as it is.
        logs = (managed.oauth["tls_ca"].parent / "data").glob(f"{rig.kafka.scores_topic}-*/*.log")
        stored = sum(log.read_bytes().count(b'"anomaly":') for log in logs)
        assert stored == len(rig.read("scores"))


def test_a_wrong_secret_is_named_and_not_shown(managed, tmp_path):
    right = managed.oauth["kafka_config"].read_text()
    (wrong := tmp_path / "wrong").write_text(right.replace("c0rrect", "wr0ng"))
    with pytest.raises(BrokerError, match="refused the login") as error:
        list_topics(KafkaSettings(**managed.oauth | {"kafka_config": wrong}))
    assert "h0rse" not in str(error.value)
