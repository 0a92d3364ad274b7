# SPDX-License-Identifier: BSD-3-Clause
"""The samplers speed up for those who use their readings, and only for them."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from lab.programs import BUILD, wait_for
from lab.scheduling import Line

OPEN_LIBSONDE = """
import ctypes, sys
assert ctypes.CDLL(sys.argv[1]).sonde_open(sys.argv[2].encode(), ctypes.byref(ctypes.c_void_p())) == 0
sys.stdin.read()
"""


def sleeps_per_s(daemon, name):
    def sleeps():
        status = Path(f"/proc/{daemon.process.pid}/task/{daemon.thread(name)}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    before, start = sleeps(), time.monotonic()
    time.sleep(0.3)
    return (sleeps() - before) / (time.monotonic() - start)


def wait_pace(daemon, name, fast):
    """Calm is at most 20 readings a second, and fast up to 100."""
    wait_for(f"{name} to be {'fast' if fast else 'calm'}",
             lambda: (sleeps_per_s(daemon, name) > 35) == fast)


@pytest.fixture
def daemon(fleet, network):
    started, _ = fleet.on_hosts(network.pair(), "--port", "udp:eth0", "--cadence", "20ms")
    started.query("health_check")
    return started


def test_the_load_is_read_promptly_for_subscribers_and_after_a_query(daemon):
    wait_pace(daemon, "sonde-load", fast=False)
    with Line(daemon) as line:
        line.ask("subscribe", types=["throttle"])
        wait_pace(daemon, "sonde-load", fast=True)
    wait_pace(daemon, "sonde-load", fast=False)
    daemon.query("throttle")
    wait_pace(daemon, "sonde-load", fast=True)


def test_both_samplers_are_fast_while_a_program_has_libsonde_open(daemon):
    wait_pace(daemon, "sonde-wall", fast=False)
    with subprocess.Popen([sys.executable, "-c", OPEN_LIBSONDE, BUILD / "libsonde.so", daemon.dir],
                          stdin=subprocess.PIPE):
        wait_pace(daemon, "sonde-wall", fast=True)
        wait_pace(daemon, "sonde-load", fast=True)
    wait_pace(daemon, "sonde-wall", fast=False)
    wait_pace(daemon, "sonde-load", fast=False)


def test_a_nic_that_appears_after_the_start_is_sampled(fleet, network):
    hosts = network.pair()
    late, _ = fleet.on_hosts(hosts, "--port", "udp:eth0", "--port", "udp:eth1")
    assert late.query("throttle", resource="udp:eth1")["utilization"] is None
    network.switch(hosts, 1)
    wait_for("its load", lambda: late.query("throttle", resource="eth1").get("utilization") is not None)
