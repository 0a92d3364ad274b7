# SPDX-License-Identifier: BSD-3-Clause
"""Ports that keep dropping, on real daemons with the default limits. tests/scenario has the slow case."""

import json
import sys
import time

import pytest

from lab.fabrics import Rails
from lab.programs import ROOT, run, wait_for
from lab.users import NOBODY, as_user

PORT = "udp:eth1"


def port_of(daemon):
    return daemon.telemetry()["ports"][0]


def bounce(switch, host, times=1):
    """Too quickly for any look at the link."""
    switch.ip(*[f"link set p{host} down", f"link set p{host} up"] * times)


def wait_flaps(daemon, count):
    wait_for(f"{count} flaps", lambda: port_of(daemon)["flaps"] >= count)
    assert port_of(daemon)["flaps"] == count


def faults(daemon):
    return [(fault["kind"], fault["node"], fault["port"]) for fault in daemon.query("diagnose")["faults"]]


@pytest.fixture
def rails(network):
    if time.clock_gettime(time.CLOCK_BOOTTIME) < 120:
        pytest.skip("no drop counts while this machine is booting")
    return Rails(network, 3, 1)


def test_drops_add_up_across_restarts_until_root_clears_them(rails, fleet):
    first, second, flapper = daemons = fleet.on_hosts(rails.hosts, *rails.ports)
    switch = rails.switches[1]
    wait_for("health", lambda: all(port_of(daemon)["health"] == "healthy" for daemon in daemons))

    # The host's own end: the link, its counter and the probes all show this one.
    rails.hosts[2].ip("link set eth1 down")
    wait_for("the outage", lambda: port_of(flapper)["health"] == "down")
    rails.hosts[2].ip("link set eth1 up")
    wait_for("recovery", lambda: port_of(flapper)["health"] == "healthy")
    wait_flaps(flapper, 1)

    flapper.stop()
    flapper.start()
    wait_for("health", lambda: port_of(flapper)["health"] == "healthy")
    assert not port_of(flapper)["flapping"]
    bounce(switch, 2, times=2)
    wait_flaps(flapper, 2)
    wait_for("the hold", lambda: port_of(flapper)["health"] == "degraded")
    assert "flapping: it keeps losing its link: 3 drops in" in port_of(flapper)["health_reason"]
    assert 30e9 < port_of(flapper)["hold_left_ns"] <= 60e9

    flapper.kill()
    flapper.start()
    assert (port_of(flapper)["health"], port_of(flapper)["flapping"]) == ("degraded", True)
    wait_for("the fault", lambda: faults(first) == [("flapping", "n2", PORT)], interval=0.3)
    assert "flapping" in first.sonde("fleet", status=None).stdout
    findings = json.loads(first.sonde("check", "--fleet", "--json", status=1).stdout)["findings"]
    assert ("flapping", "n2") in [(finding["code"], finding["node"]) for finding in findings]
    assert [port_of(daemon)["flaps"] for daemon in (first, second)] == [0, 0]

    with as_user(NOBODY):
        assert flapper.query("clear")["code"] == "forbidden"
    assert first.query("clear", node="n2")["code"] == "bad_request"
    assert 'no port "eth9"' in flapper.sonde("clear", "eth1", "eth9", status=2).stderr
    assert port_of(flapper)["flapping"]

    assert PORT in flapper.sonde("clear", "eth1").stdout
    assert not port_of(flapper)["flapping"]
    flapper.stop()
    flapper.start()
    assert flapper.query("clear")["cleared"] == [] and not port_of(flapper)["flapping"]


@pytest.mark.parametrize("change, flapping", [
    ({}, True),
    ({"quiet_since_ns": 2**62 - 1}, True),
    ({"quiet_since_ns": -2**62 + 1}, False),
    ({"hold_ns": "long"}, None),
])
def test_the_stored_record(fleet, change, flapping):
    """The first is the file's first version, which later releases must still read."""
    (daemon,) = fleet.on_loopback(1, start=False)
    now_ns = time.time_ns()
    record = {"port": "udp:lo", "sign": "probes", "drops_ns": [now_ns - 40 * 10**9, now_ns],
              "quiet_since_ns": now_ns, "hold_ns": 600 * 10**9, "held": True, **change}
    daemon.dir.mkdir()
    (daemon.dir / "flaps.json").write_text(json.dumps({"v": 1, "ports": [record]}))
    port = port_of(daemon.start())
    assert port["flapping"] == bool(flapping) and (port["hold_left_ns"] or 0) <= 600 * 10**9
    if flapping:
        script = f"import sonde; print(sonde.Client({str(daemon.dir)!r}).clear('lo'))"
        said = run(sys.executable, "-Bc", script, env={"PYTHONPATH": str(ROOT / "lib/client/python")})
        assert said.stdout == "['udp:lo']\n" and not port_of(daemon)["flapping"]
    if flapping is None:
        wait_for("a warning", lambda: "flaps.json is damaged" in daemon.log())
