"""Further librdkafka properties, from --kafka-config and --kafka-property.

Only listed properties are accepted. So no alias, prefix or property of a later librdkafka can
turn off the delivery guarantees, the verification of the broker or the refusal of clear text.
"""

import re
from collections.abc import Iterator

from ranwatch.errors import BrokerError
from ranwatch.settings import KafkaSettings

ALLOWED = {
    "Connections": (
        *("client.id", "client.rack", "client.dns.lookup"),
        *("broker.address.family", "broker.address.ttl", "connections.max.idle.ms"),
        *("socket.timeout.ms", "socket.connection.setup.timeout.ms", "socket.keepalive.enable"),
        *("socket.send.buffer.bytes", "socket.receive.buffer.bytes", "socket.nagle.disable"),
        *("reconnect.backoff.ms", "reconnect.backoff.max.ms"),
        *("retry.backoff.ms", "retry.backoff.max.ms", "api.version.request.timeout.ms"),
        *("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"),
        "topic.metadata.propagation.max.ms",
    ),
    "Sending": (
        *("compression.type", "compression.level", "linger.ms", "batch.size"),
        *("batch.num.messages", "request.timeout.ms"),
    ),
    "Reading": ("check.crcs",),
    "TLS": (
        *("ssl.cipher.suites", "ssl.curves.list", "ssl.sigalgs.list", "ssl.crl.location"),
        *("ssl.key.password", "ssl.keystore.location", "ssl.keystore.password"),
    ),
    "OAuth": (
        *("sasl.oauthbearer.token.endpoint.url", "https.ca.location"),
        *("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret"),
        *("sasl.oauthbearer.scope", "sasl.oauthbearer.extensions"),
    ),
}
_NAMES = {name for group in ALLOWED.values() for name in group}
# Given both names of a property, librdkafka would take whichever comes last.
_ALIASES = {
    "compression.codec": "compression.type",
    "queue.buffering.max.ms": "linger.ms",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}
_FLAGS = {
    "bootstrap.servers": "--broker",
    "metadata.broker.list": "--broker",
    "security.protocol": "--tls and --sasl-user",
    "ssl.ca.location": "--tls-ca",
    "ssl.certificate.location": "--tls-cert",
    "ssl.key.location": "--tls-key",
    "sasl.mechanism": "--sasl-mechanism",
    "sasl.mechanisms": "--sasl-mechanism",
    "sasl.username": "--sasl-user",
    "sasl.password": "--sasl-password-file",
    "sasl.jaas.config": "--sasl-user and --sasl-password-file",
    "group.id": "--group",
    "session.timeout.ms": "--session-seconds",
}
# Other text before a "=" may be part of a secret, such as a line of Base64.
_PRINTABLE_NAME = re.compile(r"[a-z_]+(\.[a-z_]+)+|acks|retries|partitioner|debug")


def client_properties(settings: KafkaSettings) -> dict[str, str]:
    """The properties, by their usual names. A flag overrides the file. No error shows a value."""
    properties = {}
    for place, line in _lines(settings):
        given, equals, value = (part.strip() for part in line.partition("="))
        name = _ALIASES.get(given, given)
        if not equals or not _PRINTABLE_NAME.fullmatch(name) or "\0" in value:
            raise BrokerError(f"{place}: give a librdkafka property as NAME=VALUE.")
        if name in _FLAGS:
            raise BrokerError(f"{place}: {given} has its own setting. Use {_FLAGS[name]}.")
        if name not in _NAMES:
            raise BrokerError(
                f"{place}: {given} cannot be set. ranwatch accepts only properties that keep its "
                "delivery guarantees and its security: see docs/reference/kafka-properties.md."
            )
        if is_secret(name) and place == "--kafka-property":
            raise BrokerError(
                f"{place}: {given} is a secret, and other users can read a command line. "
                "Put it in the file that --kafka-config names."
            )
        properties[name] = value
    return properties


def is_secret(name: str) -> bool:
    return name.endswith((".password", ".secret"))


def _lines(settings: KafkaSettings) -> Iterator[tuple[str, str]]:
    """Each NAME=VALUE line, with its place for error messages."""
    if path := settings.kafka_config:
        try:
            text = path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise BrokerError(f"Cannot read --kafka-config {path}: {cause}.") from None
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                yield f"{path}, line {number}", line
    for line in settings.kafka_property or []:
        yield "--kafka-property", line
