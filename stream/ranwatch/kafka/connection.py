"""How every client reaches the broker: one group of settings, for both client libraries."""

import logging
import os
import ssl
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import ClusterMetadata

from ranwatch.errors import BrokerError, Unreachable
from ranwatch.kafka.properties import client_properties
from ranwatch.settings import KafkaSettings

PASSWORD_VARIABLE = "RANWATCH_SASL_PASSWORD"  # never a flag: command lines are public
_CONNECT_SECONDS = 5
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)

# librdkafka logs each failed attempt. We say once what is wrong, in our own words.
_library_log = logging.getLogger("librdkafka")
_library_log.setLevel(logging.CRITICAL)


def client_config(
    settings: KafkaSettings, defaults: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The settings that all confluent-kafka clients share, with one client's own `defaults`."""
    properties = client_properties(settings)
    config = {
        "bootstrap.servers": settings.broker,
        "client.id": "ranwatch",
        "security.protocol": _protocol(settings),
        "ssl.ca.location": _ca_file(settings),
        "ssl.certificate.location": settings.tls_cert and str(settings.tls_cert),
        "ssl.key.location": settings.tls_cert and str(settings.tls_key or settings.tls_cert),
        "allow.auto.create.topics": False,  # the broker would not give them our retention
        "enable.metrics.push": False,
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        # A frozen broker keeps its connections open. Kafka replaces it after about 10 s, and by
        # then we must have stopped waiting for it. The defaults are 60 s and 30 s.
        "socket.timeout.ms": 8000,
        "socket.connection.setup.timeout.ms": 4000,
        "metadata.max.age.ms": 30_000,
        "topic.metadata.refresh.interval.ms": 3000,  # how soon new leaders and partitions are seen
        "topic.metadata.propagation.max.ms": 10_000,  # and how soon a deleted topic is
        "logger": _library_log,
        "log_level": 2,
        **(defaults or {}),
        **properties,
    }
    if settings.sasl_mechanism == "OAUTHBEARER":
        _check_oauth(settings, properties)
        config |= {"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "oidc"}
    elif any(name.startswith("sasl.") for name in properties):
        raise BrokerError("The sasl.oauthbearer properties need --sasl-mechanism OAUTHBEARER.")
    elif settings.sasl_user:
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["sasl.username"] = settings.sasl_user
        config["sasl.password"] = _password(settings)
    elif settings.sasl_password_file:
        raise BrokerError("--sasl-password-file needs the name to log in with: give --sasl-user.")
    return {name: value for name, value in config.items() if value is not None}


def admin_config(settings: KafkaSettings) -> dict[str, Any]:
    """The settings for kafka-python, which cannot take librdkafka's further properties."""
    config = {
        "bootstrap_servers": settings.broker.split(","),
        "client_id": "ranwatch",
        "security_protocol": _protocol(settings),
        "ssl_context": _tls_context(settings) if _wants_tls(settings) else None,
    }
    if settings.sasl_user:
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.sasl_user
        config["sasl_plain_password"] = _password(settings)
    return config


def list_topics(settings: KafkaSettings) -> dict[str, int]:
    """Each topic's number of partitions."""
    topics = describe_cluster(settings).topics
    return {name: len(topic.partitions) for name, topic in topics.items()}


def describe_cluster(settings: KafkaSettings) -> ClusterMetadata:
    """The cluster's brokers and topics. If it cannot be reached, raises within seconds."""
    if _wants_tls(settings):
        _tls_context(settings)
    errors: list[KafkaError] = []
    try:
        client = Producer(client_config(settings) | {"error_cb": errors.append})
    except KafkaException as error:
        raise BrokerError(f"Kafka's settings are wrong: {error.args[0].str()}") from error
    deadline = time.monotonic() + _CONNECT_SECONDS
    while time.monotonic() < deadline:
        try:
            return client.list_topics(timeout=1)
        except KafkaException:
            client.poll(0)
        for failure in errors:
            if failure.code() == KafkaError._AUTHENTICATION:
                raise BrokerError(
                    f"Kafka at {settings.broker} refused the login: {failure.str()}\n"
                    "Check --sasl-user, its password and --sasl-mechanism, or the OAuth properties."
                )
    raise Unreachable(
        f"Cannot reach Kafka at {settings.broker}: {first_cause(errors)}\n"
        "Check --broker, and whether the broker expects --tls, --tls-ca, --tls-cert or --sasl-user."
    )


def is_final(error: KafkaError) -> bool:
    """Whether the error is permanent, so that a retry cannot succeed."""
    return error.fatal() or error.code() in (KafkaError._FATAL, *_FORBIDDEN)


def read_error(topic: str, error: KafkaError) -> BrokerError:
    """The exception to raise. It is `Unreachable` if a retry may succeed."""
    kind = BrokerError if is_final(error) else Unreachable
    return kind(f"Cannot read topic {topic}: {error.str()}")


def first_cause(errors: list[KafkaError]) -> str:
    """The first useful cause among the errors that a client gave to its `error_cb`."""
    causes = (error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN)
    return next(causes, "no answer")


def _wants_tls(settings: KafkaSettings) -> bool:
    by_flag = settings.tls or settings.tls_ca or settings.tls_cert or settings.tls_key
    return bool(by_flag) or any(name.startswith("ssl.") for name in client_properties(settings))


def _protocol(settings: KafkaSettings) -> str:
    logs_in = settings.sasl_user or settings.sasl_mechanism == "OAUTHBEARER"
    return ("SASL_" if logs_in else "") + ("SSL" if _wants_tls(settings) else "PLAINTEXT")


def _ca_file(settings: KafkaSettings) -> str | None:
    return str(settings.tls_ca) if settings.tls_ca else ssl.get_default_verify_paths().cafile


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    if settings.tls_key and not settings.tls_cert:
        raise BrokerError("--tls-key needs its certificate: give --tls-cert too.")
    place = f"--tls-ca {settings.tls_ca}"
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        # Python 3.13 turns this on, and then refuses ordinary private CAs that librdkafka accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.tls_cert:
            place = f"--tls-cert {settings.tls_cert} with --tls-key {settings.tls_key}"
            password = client_properties(settings).get("ssl.key.password", "")
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password)
    except OSError as error:
        raise BrokerError(
            f"{place}: {error}. Give readable, unencrypted PEM files, "
            "or the key's password as ssl.key.password in --kafka-config."
        ) from error
    return context


def _check_oauth(settings: KafkaSettings, properties: Mapping[str, str]) -> None:
    """A token is as good as a password, and the client's secret goes to the token's endpoint."""
    needed = [
        f"sasl.oauthbearer.{it}" for it in ("token.endpoint.url", "client.id", "client.secret")
    ]
    if missing := [name for name in needed if not properties.get(name)]:
        raise BrokerError(f"OAUTHBEARER needs these in --kafka-config: {', '.join(missing)}.")
    if settings.sasl_user or settings.sasl_password_file:
        raise BrokerError("OAUTHBEARER takes no --sasl-user and no --sasl-password-file.")
    is_encrypted = _wants_tls(settings) and properties[needed[0]].lower().startswith("https://")
    if not (is_encrypted or settings.allow_cleartext_password):
        raise BrokerError(
            "OAUTHBEARER would send a secret unencrypted. Give --tls or --tls-ca, and an https:// "
            "token endpoint. If the network is already encrypted, give --allow-cleartext-password."
        )


def _password(settings: KafkaSettings) -> str:
    if settings.sasl_mechanism == "PLAIN" and not (
        _wants_tls(settings) or settings.allow_cleartext_password
    ):
        raise BrokerError(
            "SASL PLAIN without TLS would send the password unencrypted. Give --tls or --tls-ca. "
            "If the network is already encrypted, give --allow-cleartext-password."
        )
    if settings.sasl_password_file:
        password = settings.sasl_password_file.read_text("utf-8").rstrip("\r\n")
    else:
        password = os.environ.get(PASSWORD_VARIABLE, "")
    if not password:
        raise BrokerError(
            f"--sasl-user needs a password: set {PASSWORD_VARIABLE}, or give --sasl-password-file."
        )
    return password
