# SPDX-License-Identifier: BSD-3-Clause
"""A host that is stopped for most of the time gets no advice to back off, nor do its peers."""

import contextlib
import signal
import time

import pytest

from lab.programs import wait_for
from lab.scheduling import CounterFile, Line


def advice_while_starved(starved, daemons, stall_s):
    """Returns every change of advice that any of the daemons announces."""
    with contextlib.ExitStack() as stack:
        lines = [stack.enter_context(Line(daemon)) for daemon in daemons]
        for line in lines:
            assert line.ask("subscribe", types=["throttle"])["status"] == "success"
        for _ in range(round(6 / (stall_s + 0.1))):
            starved.signal(signal.SIGSTOP)
            time.sleep(stall_s)
            starved.signal(signal.SIGCONT)
            time.sleep(0.1)
        changes = []
        for line in lines:
            line.send("health_check", id="end")
            while (message := line.read()).get("id") != "end":
                changes.append(message)
        return changes


def wait_evidence(daemon):
    wait_for("the probes' evidence", lambda: any(
        resource["loss_ratio"] is not None
        for resource in daemon.query("get_bandwidth_stats")["bandwidth_stats"]["resources"]))


@pytest.mark.parametrize("port, stall_s", [("udp:eth0", 0.25), ("dpdk:net_af_packet0,iface=eth0", 0.9)])
def test_a_stopped_host_and_its_peers_are_not_told_to_back_off(fleet, network, port, stall_s):
    """The first port has the kernel's stamps, and the second the daemon's own.

    The disk's count moves in steps, which a stall makes the sampler see too close together.
    """
    hosts = [network.host() for _ in range(2)]
    network.switch(hosts)
    with CounterFile(fleet.folder / "disk", interval=0.13) as disk:
        disk.utilization = 0.6
        daemons = fleet.on_hosts(hosts, "--port", port, "--cadence", "800us", *disk.option)
        for daemon in daemons:
            wait_evidence(daemon)
        assert advice_while_starved(daemons[1], daemons, stall_s) == []
