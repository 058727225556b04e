"""A write that fails leaves the earlier file, and says which one it was."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ranwatch import atomic
from ranwatch.atomic import replace_file, replace_folder, replacing_file
from ranwatch.bundle.store import demo_bundle
from ranwatch.errors import WriteError
from tests.commands import ranwatch, small_disk
from tests.servers.process import program


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.mark.parametrize("flags", [["--out", "--incidents"], ["--report"]])
def test_a_full_disk_leaves_every_earlier_output_of_score(
    scored, tmp_path, tmp_path_factory, flags
):
    for flag in flags:
        (tmp_path / flag[2:]).write_text("earlier")
    outputs = [f"{flag}={tmp_path / flag[2:]}" for flag in flags]
    # So few rows that reading them needs no large temporary file.
    capture = tmp_path_factory.mktemp("short") / "capture.csv"
    capture.write_text("".join(scored.capture.read_text().splitlines(keepends=True)[:29]))
    arguments = "score", capture, "--model", demo_bundle(), *outputs
    done = ranwatch(*arguments, status=1, preexec_fn=small_disk)
    assert f"Cannot write {tmp_path / flags[0][2:]}: File too large" in done.stderr
    assert contents(tmp_path) == {flag[2:]: "earlier" for flag in flags}


def test_a_full_disk_leaves_the_earlier_simulation(tmp_path):
    (out := tmp_path / "a.csv").write_text("earlier")
    done = ranwatch("simulate", "--out", out, "--seconds", 2, status=1, preexec_fn=small_disk)
    assert f"Cannot write {out}" in done.stderr
    assert contents(tmp_path) == {"a.csv": "earlier"}


def test_ctrl_c_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing_file(tmp_path / "a") as file:
        file.write(b"new" * 10_000)
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "earlier"}


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    with replacing_file(tmp_path / "link") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert (tmp_path / "link").is_symlink() and contents(tmp_path) == {"a": "new", "link": "new"}


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        replace_file(pipe, b"new")
        assert reader.read() == b"new" and pipe.is_fifo()


@pytest.mark.parametrize("fault", ["error=EIO", "signal=KILL"])
@pytest.mark.parametrize("calls", ["fsync", "/^rename", "unlinkat"])
def test_a_fault_at_any_step_leaves_one_whole_folder(tmp_path, calls, fault):
    strace = program("strace", install="apt-get install strace")
    earlier, new = dict.fromkeys("ab", "earlier"), dict.fromkeys("ab", "new")
    replace_folder(folder := tmp_path / "model", dict.fromkeys("ab", b"earlier"))
    script = (
        "from pathlib import Path; from ranwatch.atomic import replace_folder\n"
        "replace_folder(Path('model'), {'a': b'new', 'b': b'new'})"
    )
    faulty = [strace, "-o", os.devnull, "-e", f"trace={calls}", "-e", f"inject={calls}:{fault}"]
    command = [*faulty, sys.executable, "-B", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert contents(folder) == (new if calls == "unlinkat" else earlier)
    if fault == "signal=KILL":
        assert done.returncode == -signal.SIGKILL
    elif calls != "unlinkat":
        assert "Cannot write model: Input/output error" in done.stderr


def test_where_folders_cannot_be_swapped_a_failure_puts_the_earlier_one_back(tmp_path, monkeypatch):
    def rename(source, target, real=Path.rename):
        if source.suffix == ".part":
            raise OSError(5, "Input/output error")
        return real(source, target)

    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    for content in b"first", b"earlier":
        replace_folder(tmp_path / "model", {"a": content})
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(WriteError, match="model"):
        replace_folder(tmp_path / "model", {"a": b"new"})
    assert contents(tmp_path) == {"model/a": "earlier"}
