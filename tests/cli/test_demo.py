import os
import re
import signal
import subprocess

from ranwatch.bundle.store import demo_bundle
from tests.commands import RANWATCH, ranwatch


def totals(output):
    return re.search(r"Summary: ([\d,]+) records sent, ([\d,]+) scored", output).groups()


def test_with_no_terminal_it_prints_plain_lines_a_fault_and_a_summary(tmp_path):
    output = ranwatch("demo", "--duration", 7, "--speed", 2, cwd=tmp_path).stdout
    assert "\x1b" not in output
    assert re.search(r"cell c1: \d+ UEs, [\d,]+ records/s", output)
    assert re.search(r"00:00:[01]\d incident open \(critical\) cell c\d.*, expected ", output)
    sent, scored = totals(output)
    assert sent == scored != "0"
    assert list(tmp_path.iterdir()) == []


def test_a_capture_is_played_to_its_end_in_the_live_view(scored):
    arguments = ("demo", scored.capture, "--model", demo_bundle(), "--speed", 8, "--frames")
    output = ranwatch(*arguments, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}).stdout
    assert "probable cause" in output
    assert totals(output) == (f"{len(scored.results):,}",) * 2


def test_ctrl_c_ends_it_with_a_summary():
    command = [*RANWATCH, "demo", "--duration", "600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "Summary:" in process.communicate(timeout=60)[0]
    assert process.returncode == 0


def test_a_capture_with_no_model_is_trained_on_first_and_ends_cleanly(scored):
    done = ranwatch("demo", scored.capture, "--speed", 16)
    assert totals(done.stdout) == (f"{len(scored.results):,}",) * 2
    assert "leaked" not in done.stderr
