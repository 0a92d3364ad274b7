# SPDX-License-Identifier: BSD-3-Clause
"""Verdicts on hosts as they are in a cluster: starved, or cut off."""

import json
import time

import pytest

from lab import starvation
from lab.diagnosis import network_faults, places, wait_named
from lab.fabrics import MANAGEMENT, Rails
from lab.programs import sonde, wait_for
from lab.scheduling import A3_HOST

# Quick enough that a tenth of a CPU is too little for two rails.
DEMANDING = ("--cadence", "800us")


def health(daemon):
    return [port["health"] for port in daemon.telemetry()["ports"]]


def reasons(daemon):
    return [port["health_reason"] for port in daemon.telemetry()["ports"]]


def start(fleet, fabric, *arguments):
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports, *arguments)
    for daemon in daemons:
        wait_for(f"health of {daemon.name}", lambda: set(health(daemon)) == {"healthy"}, interval=0.2)
    return daemons


def blames(daemons):
    return [(change["node"], change["port"], change["reason"]) for daemon in daemons
            for change in daemon.records("health") if change["state"] in ("degraded", "down")]


def edges(daemons):
    return [edge for daemon in daemons for edge in daemon.records("edge")]


def lost(daemons):
    return sum(edge["lost_forward"] + edge["lost_backward"] for edge in edges(daemons))


def journal_faults(daemons):
    return json.loads(sonde("diagnose", "--json", *(daemon.dir for daemon in daemons),
                            status=None).stdout)["faults"]


def wait_windows(daemons):
    """Until every edge has the record of a window that began after now."""
    for daemon in daemons:
        now_ns = daemon.clock.local_ns(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
        count = sum(edge["role"] == "probes" for edge in daemon.telemetry()["edges"])
        wait_for(f"windows of {daemon.name}", lambda: count <= len(
            {(edge["src_port"], edge["dst"]) for edge in daemon.records("edge") if edge["end_ns"] > now_ns}),
            interval=0.2)


@pytest.mark.parametrize("starve", [starvation.mostly_stopped, starvation.cpu_quota])
def test_a_starved_host_is_one_finding_and_no_fault_of_the_fabric(network, fleet, starve):
    if starve is starvation.cpu_quota and not starvation.can_set_quota():
        pytest.skip("a CPU quota needs a writable cgroup")
    rails = Rails(network, hosts=3, rails=2)
    daemons = start(fleet, rails, *DEMANDING, "--topology", A3_HOST)
    asker, starved = daemons[0], daemons[2]
    with starve(starved):
        wait_for("keeping_up false", lambda: not starved.telemetry()["cores"][0]["keeping_up"])
        # A wrong verdict may take five seconds to come.
        until = time.monotonic() + 6
        while time.monotonic() < until:
            faults = asker.query("diagnose")["faults"]
            assert not network_faults(faults), faults
        assert [fault["kind"] for fault in faults if fault["node"] == "n2"] == ["overloaded"]
        assert starved.query("allocate", owner="job")["status"] == "success"
        assert lost(daemons) == 0 and blames(daemons) == []

        rails.droppers[1].drop('oifname "p2" meta l4proto udp numgen random mod 100 < 5')
        wait_named(asker, ("lossy", "port", "n2", "udp:eth1"))
        rails.mend()
    wait_windows(daemons)
    unconfirmed = sum(edge.get("unconfirmed", 0) for edge in edges(daemons))
    assert 0 < lost(daemons) <= rails.droppers[1].count() <= lost(daemons) + 3 * unconfirmed
    assert {blame[:2] for blame in blames(daemons)} <= {("n2", "udp:eth1")}
    faults = journal_faults(daemons)
    assert places(network_faults(faults)) == [("lossy", "port", "n2", "udp:eth1")]
    assert ("overloaded", "host", "n2", None) in places(faults)


def test_an_outage_is_booked_where_it_was_and_named_once(network, fleet):
    rails = Rails(network, hosts=4, rails=1)
    daemons = start(fleet, rails, "--window", "1s")
    began_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    rails.droppers[1].drop('iifname "p1" meta l4proto udp', 'oifname "p1" meta l4proto udp')
    wait_for("n1 down", lambda: health(daemons[1]) == ["down"], interval=0.2)
    rails.mend()
    ended_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    wait_for("n1 healthy", lambda: health(daemons[1]) == ["healthy"], interval=0.2)
    wait_windows(daemons)

    assert lost(daemons) == rails.droppers[1].count()
    for edge in edges(daemons):
        clock = fleet.daemons[edge["src"]].clock
        for way in ("lost_forward", "lost_backward"):
            assert edge[way] == sum(path.get(way, 0) for path in edge["paths"])
            assert edge[way] <= 3 * (edge["sent"] - edge["completed"])
        if edge["lost_forward"] > 0:
            assert clock.raw_ns(edge["start_ns"]) < ended_ns + 10**8
            assert clock.raw_ns(edge["end_ns"]) > began_ns
    assert {blame[0] for blame in blames(daemons)} == {"n1"}
    assert places(network_faults(journal_faults(daemons))) == [("dead", "port", "n1", "udp:eth1")]


def test_a_blackholed_port_stays_out_when_its_control_traffic_stops_too(network, fleet):
    rails = Rails(network, hosts=4, rails=2)
    daemons = start(fleet, rails)
    victim = daemons[3]
    rails.blackhole(3, 1)
    wait_for("the port down", lambda: health(victim) == ["down", "healthy"], interval=0.2)
    rails.blackhole(3, MANAGEMENT)
    wait_for("silent peers", lambda: {peer["state"] for peer in victim.telemetry()["peers"]} == {"silent"})
    faults = network_faults(victim.query("diagnose")["faults"])
    assert {fault["node"] for fault in faults} == {"n3"}, faults
    assert "suspects itself" in faults[0]["evidence"]
    assert health(victim) == ["down", "healthy"]
    states = [change["state"] for change in victim.records("health", port="udp:eth1")]
    assert states.count("healthy") == states.count("down") == 1 and states[-1] == "down"
    assert {blame[:2] for blame in blames(daemons)} == {("n3", "udp:eth1")}


def test_a_host_whose_one_network_fails_suspects_itself_and_one_whose_peers_stop_does_not(network, fleet):
    rails = Rails(network, hosts=4, rails=0)
    rails.ports = ["--port=udp:eth0"]
    daemons = start(fleet, rails)
    rails.blackhole(3, MANAGEMENT)
    wait_for("n3 degraded", lambda: health(daemons[3]) == ["degraded"], interval=0.2)
    assert "cut off" in reasons(daemons[3])[0]
    for daemon in daemons[1:3]:
        daemon.kill()
    wait_for("n0 unknown", lambda: health(daemons[0]) == ["unknown"], interval=0.2)
    assert {fault["kind"] for fault in network_faults(daemons[0].query("diagnose")["faults"])} == {"stalled"}
    assert blames(daemons[:3]) == []
