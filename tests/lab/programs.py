# SPDX-License-Identifier: BSD-3-Clause
"""Finding and running the built programs."""

import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build"))
TEST_DATA = os.environ.get("SONDE_TEST_DATA")


def run(*command, status=0, timeout=120, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=timeout, **options)
    assert status in (None, done.returncode), f"{command}: exit {done.returncode}\n{done.stderr}"
    return done


def sonde(*words, **options):
    return run(BUILD / "sonde", *words, **options)


def wait_for(what, condition, timeout=30, interval=0.05):
    """Returns the first true value of `condition`, or fails at the deadline."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"no {what} within {timeout} s"
        time.sleep(interval)
    return value
