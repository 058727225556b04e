"""Runs the command line as a user does."""

import subprocess
import sys

RANWATCH = [sys.executable, "-m", "ranwatch"]


def ranwatch(*arguments, status=0, **options):
    command = [*RANWATCH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done
