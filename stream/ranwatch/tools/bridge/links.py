"""The two ways in which a gNB gives its metrics: it pushes UDP, or it serves a WebSocket."""

import ipaddress
import logging
import select
import socket
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from urllib.parse import urlsplit

from ranwatch import limits
from ranwatch.errors import RanwatchError

log = logging.getLogger(__name__)

LinkData = tuple[str, int, bytes]  # the gNB's host, its port, and some of its text
_Link = Iterator[LinkData | None]  # None says that nothing more is waiting

_BATCH_BYTES = 2**18
_WAIT_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5
_SO_RXQ_OVFL = 40  # Linux: each datagram then tells how many the kernel has had to drop
# The same socket obeys `quit` with no login, so this is all that we ever send.
_SUBSCRIBE = '{"cmd":"metrics_subscribe"}'


def link(source: str, stop: Event, dropped: Counter[str]) -> Iterator[list[LinkData]]:
    """The data that arrives, in batches that grow with the backlog. An empty batch marks a wait.

    Checks the address, and for UDP binds it, before anything is asked of the iterator.
    """
    try:
        url = urlsplit(source)
        host, port = url.hostname, url.port
        if not host or url.scheme not in ("udp", "ws", "wss"):
            raise ValueError
    except ValueError:
        raise RanwatchError(
            f'"{source}" is not a source of metrics. Give udp://HOST:PORT to listen on (srsRAN up '
            "to 25.04), or the gNB's ws://HOST:PORT (25.10 and OCUDU)."
        ) from None
    if url.scheme == "udp":
        return _batched(_udp(_bound(host, 55555 if port is None else port), stop, dropped))
    if port is None and url.scheme == "ws":
        source = url._replace(netloc=f"{url.netloc}:8001").geturl()
    return _batched(_websocket(source, host, stop))


def _batched(heard: _Link) -> Iterator[list[LinkData]]:
    batch, size = [], 0
    for one in heard:
        if one:
            batch.append(one)
            size += len(one[2]) + 256  # so that a run of empty datagrams has an end too
        if not one or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def site_of(host: str) -> str:
    """A gNB's name where the user gave none. Every machine is 127.0.0.1 to itself."""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return socket.gethostname()
    return socket.gethostname() if host == "localhost" else host


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise RanwatchError(
            f"Cannot listen on UDP {host}:{port}: {error.strerror}. Give an address of this "
            "machine and a free port, and set the gNB's metrics.addr and metrics.port to them."
        ) from None
    with suppress(OSError):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 * 2**20)
        if sys.platform == "linux":
            listener.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
    listener.setblocking(False)
    return listener


def _udp(listener: socket.socket, stop: Event, dropped: Counter[str]) -> _Link:
    with listener:
        log.info("Listening for a gNB's metrics on UDP %s:%d", *listener.getsockname()[:2])
        while not stop.is_set():
            try:
                data, notes, _, (host, port, *_) = listener.recvmsg(65_535, 64)
            except BlockingIOError:
                yield None
                select.select([listener], [], [], _WAIT_SECONDS)
                continue
            for _, _, total in notes:
                dropped["datagrams_overflowed"] = int.from_bytes(total, sys.byteorder)
            yield host, port, data


def _websocket(url: str, host: str, stop: Event) -> _Link:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    pause, said, connections = _WAIT_SECONDS, "", 0
    while not stop.is_set():
        try:
            with connect(
                url, proxy=None, open_timeout=3, close_timeout=1, max_size=limits.MESSAGE_BYTES
            ) as gnb:
                gnb.send(_SUBSCRIBE)
                connections += 1
                wait = _WAIT_SECONDS
                while not stop.is_set():
                    try:
                        data, wait = gnb.recv(wait, decode=False), 0
                    except TimeoutError:
                        wait = _WAIT_SECONDS
                        yield None
                        continue
                    if data.startswith(b"{") and b'"cmd"' in data and b'"error"' in data:
                        raise ConnectionRefusedError(
                            "it refused the subscription; set metrics.enable_json in the gNB"
                        )
                    if said != "connected":
                        log.info("Connected to the gNB at %s", host)
                        pause, said = _WAIT_SECONDS, "connected"
                    yield host, connections, data
        except (OSError, WebSocketException) as error:
            if said != str(error):
                said = str(error)
                log.warning(
                    "No metrics from the gNB at %s: %r. Retrying; is remote_control.enabled set?",
                    host,
                    said[:200],
                )
            yield None
            stop.wait(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
