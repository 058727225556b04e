import os
import re
import signal
import socket
import subprocess

from ranwatch.bundle.store import demo_bundle
from tests.commands import RANWATCH, ranwatch
from tests.console.building import Client
from tests.servers.process import eventually


def totals(output):
    return re.search(r"Summary: ([\d,]+) records sent, ([\d,]+) scored", output).groups()


def test_with_no_terminal_it_prints_plain_lines_a_fault_and_a_summary(tmp_path):
    output = ranwatch("demo", "--duration", 7, "--speed", 2, cwd=tmp_path).stdout
    assert "\x1b" not in output
    assert re.search(r"cell c1: \d+ UEs, [\d,]+ records/s", output)
    assert re.search(
        r"00:00:[01]\d incident open \(critical\) cell c\d.*Probable .* \(expected ", output
    )
    sent, scored = totals(output)
    assert sent == scored != "0"
    assert list(tmp_path.iterdir()) == []


def test_a_capture_is_played_to_its_end_in_the_live_view(scored):
    arguments = ("demo", scored.capture, "--model", demo_bundle(), "--speed", 8, "--frames")
    output = ranwatch(*arguments, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}).stdout
    assert "probable cause" in output
    assert totals(output) == (f"{len(scored.results):,}",) * 2


def test_it_serves_the_console_even_if_the_port_is_busy_and_ctrl_c_ends_it_with_a_summary():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [*RANWATCH, "demo", "--duration", "600", "--speed", "3", "--console-port", port]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                console = Client(process.stdout.readline().split()[-1])
                process.stdout.readline()
                [first, *_] = eventually(lambda: console.incidents(of="cells"))
                assert console.post(kind="acknowledge", incident=first["id"]).status == 303
                console.shows(f"/incidents/{first['id']}", "Acknowledged")
            finally:
                process.send_signal(signal.SIGINT)
            assert "Summary:" in process.communicate(timeout=60)[0]
    assert process.returncode == 0


def test_in_a_terminal_the_console_stays_after_a_capture_until_ctrl_c(scored):
    ours, terminal = os.openpty()
    command = [*RANWATCH, "demo", scored.capture, "--model", demo_bundle(), "--speed", "16"]
    with (
        subprocess.Popen(
            [*command, "--console-port", "0"], stdin=terminal, stdout=terminal
        ) as demo,
        os.fdopen(ours, errors="replace") as screen,
    ):
        os.close(terminal)
        try:
            address = next(filter(None, (re.search(r"stays at (\S+)", line) for line in screen)))[1]
            assert eventually(Client(address).incidents)
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0


def test_a_capture_with_no_model_is_trained_on_first_and_ends_cleanly(scored):
    done = ranwatch("demo", scored.capture, "--speed", 16)
    assert totals(done.stdout) == (f"{len(scored.results):,}",) * 2
    assert "leaked" not in done.stderr
