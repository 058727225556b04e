"""Decides who may use the console. It shows UE ids, and can silence a cell."""

import base64
import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from ranwatch.errors import RanwatchError
from ranwatch.settings import ConsoleSettings

PASSWORD_VARIABLE = "RANWATCH_CONSOLE_PASSWORD"  # never a flag: command lines are public
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser would hide a form's Origin
    "Cache-Control": "no-store",
    "Server": "ranwatch",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")


class Denial(NamedTuple):
    status: int
    text: str


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _name(authority: str) -> str | None:
    """HOST of HOST[:PORT]. The port is free, since a tunnel or a container may map it."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return found and (found[1] or found[2])


class Guard:
    def __init__(self, settings: ConsoleSettings) -> None:
        self._password = os.environb.get(PASSWORD_VARIABLE.encode(), b"").rstrip(b"\r\n")
        is_local = _is_loopback(settings.host) or settings.published_on_loopback
        if not (is_local or self._password):
            raise RanwatchError(
                f"--host {settings.host} lets other machines reach the console, which shows UE ids "
                f"and can silence a cell. Set a password in {PASSWORD_VARIABLE}."
            )
        self._names = set()
        for given in settings.allowed_host or []:
            if not (name := _name(given)):
                raise RanwatchError(f"--allowed-host {given}: give a name such as noc.example.org.")
            self._names.add(name)
        # On other addresses its host names are not known. A page that uses DNS rebinding
        # still lacks the password.
        self._takes_any_name = not (is_local or self._names)

    def check(self, method: str, headers: Mapping[str, str]) -> Denial | None:
        host = headers.get("Host", "").lower()
        name = _name(host)
        if not (name and (self._takes_any_name or name in self._names or _is_loopback(name))):
            return Denial(
                403, "The console does not accept this host name. Add it with --allowed-host."
            )
        origin = headers.get("Origin")
        is_own = origin is not None and origin.lower() in (f"http://{host}", f"https://{host}")
        if not is_own and (origin is not None or method not in ("GET", "HEAD")):
            return Denial(403, "Only the console's own pages may send this request.")
        if self._password and not self._is_logged_in(headers.get("Authorization", "")):
            return Denial(401, "Give any user name, and the console's password.")
        return None

    def _is_logged_in(self, authorization: str) -> bool:
        scheme, _, credentials = authorization.partition(" ")
        try:
            password = base64.b64decode(credentials, validate=True).partition(b":")[2]
        except ValueError:
            return False
        return scheme.lower() == "basic" and hmac.compare_digest(password, self._password)
