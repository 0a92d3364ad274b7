# SPDX-License-Identifier: BSD-3-Clause
"""Finding and running the built programs."""

import functools
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build"))
TEST_DATA = os.environ.get("SONDE_TEST_DATA")


@functools.cache
def built_with(feature):
    rules = BUILD / "build.ninja"
    return not rules.exists() or f"-DBUILT_WITH_{feature}=1" in rules.read_text()


def skip_if_not_built(*command):
    """Skips the test if this command needs a feature that the build left out."""
    for word in map(str, command):
        if (word.startswith("dpdk:") or word.endswith("/sonde-pktgen")) and not built_with("DPDK"):
            pytest.skip("built without DPDK")
        if word.startswith("dpdk:net_af_xdp") and not built_with("XDP"):
            pytest.skip("built without libxdp")


def run(*command, status=0, timeout=120, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    skip_if_not_built(*command)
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
