"""Headless Chromium that a test drives, through its DevTools protocol. It reaches only loopback."""

import base64
import itertools
import json
import os
from contextlib import ExitStack
from pathlib import Path

from websockets.sync.client import connect

from tests.servers.process import Server, eventually, program

_KEYS = {"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}}


class Browser(Server):
    ready_line = "DevTools listening on"

    def command(self):
        return [
            program("chromium", "chromium-browser", install="apt-get install chromium"),
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
            "--hide-scrollbars",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--remote-debugging-port=0",
            f"--user-data-dir={self.folder / 'profile'}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it will not start as root without
        ]

    def __enter__(self):
        self.start()
        address = self.log.read_text().rpartition(self.ready_line)[2].split()[0]
        self._stack = ExitStack()
        self._stack.callback(self.stop)
        options = {"max_size": None, "proxy": None, "ping_interval": None}
        self._socket = self._stack.enter_context(connect(address, **options))
        self._numbers, self._session, self.events = itertools.count(), {}, []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 800)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params}
        self._socket.send(json.dumps(request | self._session))
        while (answer := json.loads(self._socket.recv(120))).get("id") != number:
            self.events.append(answer)
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]

    def run(self, script):
        done = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def holds(self, condition):
        """Waits until a script gives a true value. The page may be replaced meanwhile."""

        def attempt():
            try:
                return self.run(f"document.readyState == 'complete' && ({condition})")
            except RuntimeError:
                return False

        try:
            return eventually(attempt, 90, condition)
        except TimeoutError as error:
            error.add_note(self.text)
            raise

    def open(self, address):
        self.run("window.isOld = true")
        self.call("Page.navigate", url=address)
        self.holds("!window.isOld")

    def shows(self, words):
        self.holds(f"document.body.innerText.includes({json.dumps(words)})")

    @property
    def text(self):
        return self.run("document.body.innerText")

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **_KEYS[key])
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def tab_to(self, words):
        """Presses Tab until the focus is on something with these words."""
        name = "(document.activeElement.closest('label') ?? document.activeElement)"
        for _ in range(200):
            self.press("Tab")
            if words in self.run(f"{name} == document.body ? '' : {name}.innerText"):
                return
        raise AssertionError(f"the keyboard does not reach {words!r}")

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self, path, most_height=4000):
        page = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = page | {"height": min(page["height"], most_height), "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(picture["data"]))

    def _events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    @property
    def requests(self):
        return [it["request"]["url"] for it in self._events("Network.requestWillBeSent")]

    @property
    def errors(self):
        """Of scripts, and of the content security policy."""
        logged = [it["entry"] for it in self._events("Log.entryAdded")]
        refused = [it["text"] for it in logged if it["source"] == "security"]
        return refused + self._events("Runtime.exceptionThrown")
