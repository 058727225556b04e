import subprocess
from dataclasses import replace

import pytest
from confluent_kafka import KafkaException, Producer
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.errors import BrokerError
from ranwatch.kafka.batches import CONSUMER_CONFIG
from ranwatch.kafka.connection import client_config, describe_cluster
from ranwatch.kafka.properties import ALLOWED, client_properties
from ranwatch.kafka.sender import PRODUCER_CONFIG
from ranwatch.settings import KafkaSettings
from tests.commands import ranwatch
from tests.servers.process import program
from tests.worker.test_security import certify

NAMES = [name for group in ALLOWED.values() for name in group]
HARMFUL = """
    acks request.required.acks enable.idempotence retries message.send.max.retries max.in.flight
    max.in.flight.requests.per.connection message.timeout.ms delivery.timeout.ms partitioner
    transactional.id delivery.report.only.error enable.auto.commit auto.commit.enable
    enable.auto.offset.store auto.offset.reset isolation.level group.instance.id topic.acks
    topic.request.required.acks default.topic.config allow.auto.create.topics topic.blacklist
    enable.ssl.certificate.verification ssl.endpoint.identification.algorithm debug
    enable.metrics.push plugin.library.paths test.mock.num.brokers
"""
OAUTH = (
    "sasl.oauthbearer.client.id=me\nsasl.oauthbearer.client.credentials.client.secret=h0rse\n"
    "sasl.oauthbearer.token.endpoint.url={}://127.0.0.1/token\n"
)


def with_file(folder, text, **settings):
    (folder / "client.properties").write_text(text)
    return KafkaSettings(kafka_config=folder / "client.properties", **settings)


@pytest.mark.parametrize("name", HARMFUL.split())
def test_a_property_that_could_break_a_guarantee_is_refused_under_each_of_its_names(name):
    with pytest.raises(BrokerError, match=f"{name} cannot be set"):
        client_config(KafkaSettings(kafka_property=[f"{name}=0"]))


@pytest.mark.parametrize("line", ["security.protocol=SASL_PLAINTEXT", "sasl.mechanisms=PLAIN"])
def test_a_property_cannot_send_the_password_unencrypted(line, tmp_path):
    with pytest.raises(BrokerError, match=r"line 2: .* has its own setting\. Use --"):
        client_config(with_file(tmp_path, f"client.id=a\n{line}", sasl_user="me", tls=True))


def test_every_allowed_property_is_one_of_librdkafkas_and_none_is_set_by_our_consumers():
    for name in NAMES:
        with pytest.raises(KafkaException) as error:  # the second stops it before it connects
            Producer({name: "1", "last.of.all": "1"})
        assert f'No such configuration property: "{name}"' not in str(error.value)
    assert not CONSUMER_CONFIG.keys() & NAMES


def test_an_alias_replaces_our_default_and_a_flag_replaces_the_file(tmp_path):
    text = "\ufeffcompression.codec=gzip\r\nlinger.ms=7\r\n"
    settings = with_file(tmp_path, text, kafka_property=["queue.buffering.max.ms=9"])
    changed = {"compression.type": "gzip", "linger.ms": "9"}
    expected = client_config(KafkaSettings()) | PRODUCER_CONFIG | changed
    assert client_config(settings, PRODUCER_CONFIG) == expected


@given(
    st.sampled_from(
        ["{}", "{}==", "sasl.password={}", "ssl.key.password={}", "a.b={}", "a.b: {}="]
    ),
    st.text().map("h0rse{}".format),
)
def test_no_error_shows_a_secret(line, secret):
    with pytest.raises(BrokerError) as error:
        client_properties(KafkaSettings(kafka_property=[line.format(secret)]))
    assert "h0rse" not in str(error.value)


@pytest.mark.parametrize(("scheme", "tls"), [("http", True), ("https", False)])
def test_oauth_sends_a_secret_unencrypted_only_on_request(scheme, tls, tmp_path):
    settings = with_file(tmp_path, OAUTH.format(scheme), sasl_mechanism="OAUTHBEARER", tls=tls)
    with pytest.raises(BrokerError, match="--allow-cleartext-password"):
        client_config(settings)
    config = client_config(replace(settings, allow_cleartext_password=True))
    assert config["sasl.oauthbearer.client.secret"] == "h0rse"


def test_half_of_an_oauth_login_is_named(tmp_path):
    with pytest.raises(BrokerError, match="--sasl-mechanism OAUTHBEARER"):
        client_config(with_file(tmp_path, OAUTH.format("https"), tls=True))
    with pytest.raises(BrokerError, match=r"needs these .*client\.secret"):
        client_config(KafkaSettings(sasl_mechanism="OAUTHBEARER", tls=True))


def test_a_tls_property_turns_tls_on_and_opens_an_encrypted_key(kafka, tmp_path):
    assert client_config(with_file(tmp_path, "ssl.curves.list=P-256"))["security.protocol"] == "SSL"
    certify(tmp_path, "client")
    openssl = program("openssl", install="apt-get install openssl")
    lock = [openssl, "pkey", "-in", "client.key", "-out", "locked", "-aes256", "-passout", "pass:a"]
    subprocess.run(lock, cwd=tmp_path, check=True)
    pair = {"tls_cert": tmp_path / "client.crt", "tls_key": tmp_path / "locked"}
    with pytest.raises(BrokerError, match=r"ssl\.key\.password"):
        describe_cluster(with_file(tmp_path, "ssl.key.password=b", broker=kafka.address, **pair))
    with pytest.raises(BrokerError, match="Cannot reach"):  # this broker has no TLS
        describe_cluster(with_file(tmp_path, "ssl.key.password=a", broker=kafka.address, **pair))


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--kafka-property=linger.ms=soon", 'for configuration property "queue.buffering.max.ms"'),
        ("--kafka-config=absent", "Cannot read --kafka-config absent: No such file"),
    ],
)
def test_a_command_names_a_bad_property(kafka, flag, words):
    assert words in ranwatch("incidents", f"--broker={kafka.address}", flag, status=1).stderr
