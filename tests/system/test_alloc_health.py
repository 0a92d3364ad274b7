# SPDX-License-Identifier: BSD-3-Clause
"""An allocation never passes a NIC off as healthy."""

from lab.programs import wait_for
from lab.scheduling import A3_HOST, channels_by_nic


def test_a_topology_that_matches_no_port_is_pointed_out(fleet):
    daemon, = fleet.on_loopback(1, "--topology", A3_HOST)
    reply = daemon.query("allocate", gpus=[0], dry_run=True)
    assert reply["health"] == {"eth1": "unknown"} and reply["nics_absent"]
    assert any("none of the daemon's ports" in reason for reason in reply["reasons"])
    assert "none of the daemon's ports" in daemon.sonde("alloc", "--env").stderr


def test_a_lease_tells_of_a_nic_that_has_died_since_and_missing_nics_are_not_given(fleet, network):
    hosts = [network.host() for _ in range(2)]
    switches = [network.switch(hosts, rail) for rail in range(3)]
    daemon, _ = fleet.on_hosts(hosts, "--port", "udp:eth1", "--port", "udp:eth2", "--cadence", "5ms",
                               "--topology", A3_HOST)
    wait_for("health", lambda: daemon.query("allocate", dry_run=True).get("health") == {
        "eth1": "healthy", "eth2": "healthy"})
    assert daemon.query("allocate", gpus=[0], owner="job")["warnings"] == []
    switches[1].ip("link set p0 down")
    wait_for("a warning", lambda: "the health of eth1 is down" in
             daemon.sonde("alloc", "--owner", "job", "--env").stderr)
    assert list(channels_by_nic(daemon.query("allocate", dry_run=True))) == ["eth2"]
