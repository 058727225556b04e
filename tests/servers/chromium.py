"""Headless Chromium, which opens a local file and reaches no network."""

import os
import subprocess
import tempfile

from tests.servers.process import program


def chromium(page, *flags):
    """What it prints: with `--dump-dom`, the page as it has parsed it."""
    browser = program("chromium", "chromium-browser", install="apt-get install chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            browser,
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={profile}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it will not start as root without
            *flags,
            page.as_uri(),
        ]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120
        ).stdout
