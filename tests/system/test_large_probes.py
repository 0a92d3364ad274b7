# SPDX-License-Identifier: BSD-3-Clause
"""Probes as large as the MTU, through a router that does not carry them."""

import pytest

from lab.fabrics import Dropper
from lab.programs import wait_for

FORWARD, BACKWARD = 0, 1
# One path, so that its first large probe goes at once.
QUICK = ["--window", "250ms", "--poll", "sleep", "--cadence", "20ms", "--paths", "1"]
FAMILIES = {"ip": "10.78.{}.{}/24", "ip6": "fd78:{}::{}/64"}


def routed_pair(network, family, mtus):
    hosts, router = [network.host(), network.host()], network.host()
    network.switch(hosts)
    router.run("sysctl", "-q", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
    for number, (host, mtu) in enumerate(zip(hosts, mtus)):
        address_of = FAMILIES[family].format
        gateway, own, far = address_of(number, 1), address_of(number, 2), address_of(1 - number, 0)
        network.cable(router, f"h{number}", host, "eth1")
        for end, interface, address in ((router, f"h{number}", gateway), (host, "eth1", own)):
            end.run("sysctl", "-q", f"net.ipv6.conf.{interface}.accept_dad=0")
            end.ip(f"link set {interface} mtu {mtu}")
            end.bring_up(interface, address)
        host.ip(f"route add {far} via {gateway.split('/')[0]}")
    return hosts, router


def edges(daemons):
    return [edge for daemon in daemons for edge in daemon.records("edge")]


def total(daemons, key, way):
    return sum(path.get(key, (0, 0))[way] for edge in edges(daemons) for path in edge["paths"])


def arrived(daemons, way):
    return sum(path.get("large_sent", (0, 0))[way] - path.get("large_lost", (0, 0))[way]
               for edge in edges(daemons) for path in edge["paths"])


def way_to(daemons, name):
    return FORWARD if wait_for("an edge", lambda: edges(daemons))[0]["dst"] == name else BACKWARD


def expect_nothing_else_disturbed(fleet, daemons):
    estimates = [edge for edge in edges(daemons) if edge["offset_ns"] is not None]
    assert estimates and not any(edge["lost_forward"] + edge["lost_backward"] for edge in edges(daemons))
    for edge in estimates:
        fleet.error_ns(edge)


@pytest.mark.parametrize("port", ["udp:eth1", "dpdk:net_af_packet0,iface=eth1"])
def test_a_black_hole_at_the_smaller_mtu_is_counted_in_its_direction(network, fleet, port):
    hosts, router = routed_pair(network, "ip", mtus=(9000, 8000))
    dropper = Dropper(router, "ip")
    dropper.drop('oifname "h1" ip length 8000 ip frag-off & 0x7fff == 0x4000')
    daemons = fleet.on_hosts(hosts, "--port", port, *QUICK)
    way = way_to(daemons, "n1")
    wait_for("two losses", lambda: total(daemons, "large_lost", way) >= 2, interval=0.2)
    dropper.mend()
    wait_for("one that arrives", lambda: arrived(daemons, way), interval=0.2)
    assert total(daemons, "large_sent", 1 - way) >= 3 and total(daemons, "large_lost", 1 - way) == 0
    expect_nothing_else_disturbed(fleet, daemons)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_router_that_answers_too_big_goes_on_losing_them_until_the_mtu_fits(network, fleet, family):
    hosts, router = routed_pair(network, family, mtus=(9000, 9000))
    router.ip(f"route add {FAMILIES[family].format(1, 2).split('/')[0]} dev h1 mtu lock 1500")
    daemons = fleet.on_hosts(hosts, "--port", "udp:eth1", *QUICK)
    way = way_to(daemons, "n1")
    wait_for("two losses", lambda: total(daemons, "large_lost", way) >= 2, interval=0.2)
    assert arrived(daemons, way) == 0
    assert all(daemon.telemetry()["ports"][0]["counters"]["tx_refused"] == 0 for daemon in daemons)
    expect_nothing_else_disturbed(fleet, daemons)

    hosts[0].ip("link set eth1 mtu 1500")
    wait_for("one that arrives", lambda: arrived(daemons, way), interval=0.2)
