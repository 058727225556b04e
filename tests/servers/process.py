"""What every server shares: finding its program, a port, starting, waiting and stopping."""

import os
import shutil
import socket
import subprocess
import time
from itertools import cycle
from pathlib import Path
from random import SystemRandom

ROOT = Path(__file__).parents[2]
DOWNLOADS = ROOT / ".servers"


def unavailable(reason):
    """Skips the test, except in CI, where everything must run."""
    if "PYTEST_VERSION" not in os.environ:
        raise SystemExit(reason)
    import pytest

    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names, install):
    """The path of the first of `names` that is on PATH, or where .ci/run puts its tools."""
    path = os.pathsep.join([os.environ["PATH"], str(DOWNLOADS / "tools" / "bin")])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    return unavailable(f"{names[0]} is not installed: run `{install}`")


def own_ports(variables=os.environ):
    """This test process's share of the ports below those of outgoing connections."""
    number = int(variables.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    processes = int(variables.get("PYTEST_XDIST_WORKER_COUNT", 1))
    return range(15_000 + number % processes, 32_000, processes)


_ports = cycle(SystemRandom().sample(own_ports(), len(own_ports())))


def free_port():
    """One that nothing else in this run is given, so that it stays free during a restart."""
    return next(filter(is_free, _ports))


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def eventually(condition, seconds=60, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


class Server:
    """A context manager. It can be stopped or killed, and started again on its data and ports."""

    ready_line: str  # what it logs once it serves

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self.process = None

    def command(self):
        raise NotImplementedError

    def start(self):
        command = self.command()
        with self.log.open("ab") as log:
            start = log.tell()
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder
            )

        def ready():
            said = self.log.read_bytes()[start:].decode(errors="replace")
            if self.process.poll() is not None:
                raise RuntimeError(f"{type(self).__name__} stopped as it started:\n{said[-4000:]}")
            return self.ready_line in said

        try:
            eventually(ready, 180, f"{type(self).__name__} to start; see {self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Command(Server):
    """A server that is given its whole command line."""

    def __init__(self, folder, line):
        super().__init__(folder)
        self.line = line

    def command(self):
        return self.line
