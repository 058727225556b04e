"""Runs the command line as a user does."""

import resource
import subprocess
import sys

RANWATCH = [sys.executable, "-m", "ranwatch"]


def ranwatch(*arguments, status=0, **options):
    command = [*RANWATCH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def small_disk():
    """As a command's `preexec_fn`, makes each of its writes fail past 4 KiB of a file."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
