# SPDX-License-Identifier: BSD-3-Clause
"""Port health and allocation on real routers: a bad uplink condemns no port, and a bad leaf does."""

import time

from lab.fabrics import LeafSpine
from lab.programs import wait_for
from lab.scheduling import A3_HOST, channels_by_nic

# A state gets worse after 2 s, on figures that are up to 2 s old.
HOLD_S = 5
QUEUE_NS = 2_000_000


def health(daemon):
    return [port["health"] for port in daemon.telemetry()["ports"]]


def start(fleet, fabric, *arguments):
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports, "--topology", A3_HOST, "--window", "1s", *arguments)
    wait_for("health", lambda: all(set(health(daemon)) == {"healthy"} for daemon in daemons), interval=0.3)
    return daemons


def blamed(daemons):
    return {(change["node"], change["port"]): change["reason"] for daemon in daemons
            for change in daemon.records("health") if change["state"] in ("degraded", "down")}


def paths(daemons, port):
    return [path for daemon in daemons for edge in daemon.records("edge", src_port=port)
            for path in edge["paths"]]


def nics_given(daemon):
    return sorted(channels_by_nic(daemon.query("allocate", dry_run=True)))


def test_one_bad_uplink_of_many_leaves_every_port_healthy(network, fleet):
    """Each rail has another kind of fault, on the first uplink of its first leaf."""
    fabric = LeafSpine(network, leaves=3, spines=8, hosts_per_leaf=2, rails=4, shared_spines=True)
    daemons = start(fleet, fabric)
    fabric.lose(0, 0, 1, "both")
    fabric.lose(3, 0, 0.1, "both")
    fabric.swallow_large(6, 0)
    fabric.congest(9, 0, "up")
    try:
        wait_for("dead paths", lambda: any(path["sent"] and not path["completed"]
                                           for path in paths(daemons, "udp:eth1")), interval=0.5)
        wait_for("large losses", lambda: any("large_lost" in path for path in paths(daemons, "udp:eth3")),
                 interval=0.5)
        time.sleep(HOLD_S)
        assert any(path.get("lost_forward") for path in paths(daemons, "udp:eth2"))
        assert blamed(daemons) == {}
        assert nics_given(daemons[0]) == ["eth1", "eth2", "eth3", "eth4"]
    finally:
        fabric.mend()

    # The queue shows only in the direction that leaves the first leaf.
    senders = [edge[end] for daemon in daemons for edge in daemon.records("edge", src_port="udp:eth4")
               for path in edge["paths"]
               for end, delay_ns in zip(("src", "dst"), path.get("one_way_ns", ())) if delay_ns > QUEUE_NS]
    assert senders and sum(sender in ("n0", "n1") for sender in senders) > 0.9 * len(senders)


def test_ports_behind_a_bad_leaf_are_avoided_until_it_is_mended(network, fleet):
    """On one rail the first leaf is cut off, and on the next it loses on every uplink."""
    fabric = LeafSpine(network, leaves=3, spines=2, hosts_per_leaf=2, rails=3)
    # With fewer edges, a host may have most of its peers in the first rack.
    daemons = start(fleet, fabric, "--graph", "mesh")
    fabric.cut_uplinks(0)
    for spine in (2, 3):
        fabric.lose(3, spine, 0.1, "both")
    wait_for("the first rack degraded", lambda: all(
        health(daemon) == ["degraded", "degraded", "healthy"] for daemon in daemons[:2]), interval=0.3)
    assert [nics_given(daemon) for daemon in daemons] == 2 * [["eth3"]] + 4 * [["eth1", "eth2", "eth3"]]
    fabric.mend()
    wait_for("recovery", lambda: all(set(health(daemon)) == {"healthy"} for daemon in daemons), 60, 0.3)
    assert set(blamed(daemons)) == {(node, f"udp:eth{rail}") for node in ("n0", "n1") for rail in (1, 2)}
