# SPDX-License-Identifier: BSD-3-Clause
"""Routes of Soft-RoCE probes through real routers. Both ports are this host's: see conftest.py."""

import json
from pathlib import Path

import pytest

from lab.capture import capture
from lab.programs import run, wait_for

PATIENCE_S = 120
ROCE_UDP_PORT = 4791
PROBE_BYTES_MIN = 144


def ip(*lines):
    run("ip", "-batch", "-", input="\n".join(lines))


def address(net, host):
    return f"10.{net}.0.{host}"


def build(network):
    """Port N is on net 80 + N under leaf N, which reaches spine S over net 90 + 2 * N + S."""
    leaves, spines = [[network.host() for _ in range(2)] for _ in range(2)]
    for router in leaves + spines:
        router.run("sysctl", "-q", "net.ipv4.ip_forward=1",
                   "net.ipv4.fib_multipath_hash_policy=3",
                   "net.ipv4.fib_multipath_hash_fields=0x37",
                   "net.ipv4.icmp_errors_use_inbound_ifaddr=1")

    def up(interface, net, host):
        return f"link set {interface} up", f"addr add {address(net, host)}/24 dev {interface}"

    for n, leaf in enumerate(leaves):
        own, far = (address(80 + end, 0) + "/24" for end in (n, 1 - n))
        ip(f"link add routed{n} type veth peer name host netns {leaf.namespace}",
           *up(f"routed{n}", 80 + n, 2),
           f"route add {far} via {address(80 + n, 1)} dev routed{n} metric 2000")
        leaf.ip(*up("host", 80 + n, 1))
        for s, spine in enumerate(spines):
            network.cable(leaf, f"s{s}", spine, f"l{n}")
            leaf.ip(*up(f"s{s}", 90 + 2 * n + s, 2))
            spine.ip(*up(f"l{n}", 90 + 2 * n + s, 1),
                     f"route add {own} via {address(90 + 2 * n + s, 2)}")
        leaf.ip(f"route add {far} " + " ".join(f"nexthop via {address(90 + 2 * n + s, 1)}" for s in (0, 1)))
        run("rdma", "link", "add", f"rxe_routed{n}", "type", "rxe", "netdev", f"routed{n}")
    return leaves


@pytest.fixture
def clean_up(fleet):
    yield
    for daemon in fleet.daemons.values():
        daemon.kill()
    for n in range(2):
        run("rdma", "link", "delete", f"rxe_routed{n}", status=None)
        run("ip", "link", "delete", f"routed{n}", status=None)


def test_routes_are_those_of_the_queue_pair(network, fleet, clean_up):
    Path("/proc/sys/net/ipv4/conf/all/accept_local").write_text("1")
    leaves = build(network)
    daemons = fleet.on_loopback(2, "--cadence=50ms", start=False)
    for n, daemon in enumerate(daemons):
        daemon.arguments.append(f"--port=verbs:rxe_routed{n}:1")
        daemon.start()
    for n, (daemon, leaf) in enumerate(zip(daemons, leaves)):
        def complete():
            return [route for route in daemon.query("routes")["routes"]
                    if not route["paths"][0].get("partial") and None not in route["paths"][0]["hops"]]

        (route,) = wait_for("a whole route", complete, PATIENCE_S, interval=0.5)
        (path,) = route["paths"]
        assert route["dst_udp_port"] == ROCE_UDP_PORT
        assert {seen["source_port"] for seen in capture(leaf, "host", 8)
                if seen["payload_bytes"] >= PROBE_BYTES_MIN} == {path["src_udp_port"]}
        spine = int(json.loads(leaf.run(
            "ip", "-j", "route", "get", route["dst_address"], "from", route["src_address"], "iif", "host",
            "ipproto", "udp", "sport", path["src_udp_port"], "dport", ROCE_UDP_PORT).stdout)[0]["dev"][1])
        assert path["hops"] == [address(80 + n, 1), address(90 + 2 * n + spine, 1),
                                address(92 - 2 * n + spine, 2)]
