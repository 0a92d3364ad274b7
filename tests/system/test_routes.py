# SPDX-License-Identifier: BSD-3-Clause
"""Traced routes, held against the probes that real routers saw, under Linux's own ICMP limit."""

import json
import shutil

import pytest

from lab.fabrics import LeafSpine
from lab.icmp_noise import send_icmp_noise
from lab.programs import wait_for

NOBODY = 65534
TRAFFIC_CLASS = 104
PATIENCE_S = 60


class Watched:
    """Two leaves, two spines and a host on each leaf. Each spine notes the flows that it forwards."""

    def __init__(self, network, ipv6=False):
        self.fabric = LeafSpine(network, leaves=2, spines=2, hosts_per_leaf=1, ipv6=ipv6)
        ip, limit = ("ip6", "hoplimit") if ipv6 else ("ip", "ttl")
        key = f"{ip} saddr . udp sport . {ip} daddr . udp dport"
        for spine in self.fabric.spines:
            spine.nft(f"""table {ip} watch {{
                set probes {{ typeof {key}; flags dynamic; }}
                counter other_class {{}}
                chain in {{
                    type filter hook prerouting priority 0;
                    {ip} {limit} > 32 add @probes {{ {key} }}
                    meta l4proto udp {ip} dscp != {TRAFFIC_CLASS >> 2} counter name other_class
                }}
            }}""")
        self.table = f"{ip} watch"
        for leaf, spine in zip(self.fabric.leaves, self.fabric.spines) if ipv6 else ():
            leaf.run("sysctl", "-q", "net.ipv6.fib_multipath_hash_fields=0x3f")  # with the flow label
            spine.nft("table ip6 watch { set labels { typeof ip6 flowlabel; flags dynamic; }; "
                      "chain in { meta l4proto udp add @labels { ip6 flowlabel }; }; }")
        # Until it has its link-local addresses, a router cannot look for its neighbours.
        for router, links in self.fabric.addresses.items() if ipv6 else ():
            wait_for("addresses", lambda: router.ip("addr show -tentative").count("fe80::") == len(links))

    def link(self, leaf, spine, at_leaf):
        return self.fabric.link_addresses(leaf, spine)[not at_leaf]

    def _listed(self, spine, kind, name):
        listed = spine.run("nft", "-j", f"list {kind} {self.table} {name}").stdout
        return json.loads(listed)["nftables"][-1][kind]

    def spines_by_flow(self):
        return {tuple(flow["concat"]): place for place, spine in enumerate(self.fabric.spines)
                for flow in self._listed(spine, "set", "probes").get("elem", [])}

    def labels(self):
        return {label for spine in self.fabric.spines
                for label in self._listed(spine, "set", "labels").get("elem", [])}

    def packets_of_another_class(self):
        return sum(self._listed(spine, "counter", "other_class")["packets"]
                   for spine in self.fabric.spines)

    def true_hops(self, host, route):
        spines, gateway = self.spines_by_flow(), self.fabric.address(host, last=1)
        flows = [(route["src_address"], path["src_udp_port"], route["dst_address"], route["dst_udp_port"])
                 for path in route["paths"]]
        return [[gateway, self.link(host, spines[flow], 0), self.link(1 - host, spines[flow], 1)]
                for flow in flows]


def start(fleet, fabric, ports, *arguments):
    daemons = fleet.on_hosts(fabric.hosts, "--paths=4", "--window=1s", f"--traffic-class={TRAFFIC_CLASS}",
                             *arguments, start=False)
    for daemon, port in zip(daemons, ports):
        daemon.arguments.append(f"--port={port}")
    return daemons


def hops_of(route):
    return [path["hops"] for path in route["paths"]]


def wait_complete(daemon):
    def complete():
        routes = daemon.query("routes")["routes"]
        return routes and all(not path.get("partial") and None not in path["hops"]
                              for path in routes[0]["paths"]) and routes[0]

    return wait_for(f"whole routes on {daemon.name}", complete, PATIENCE_S, interval=0.2)


def make_unprivileged(fleet, daemon):
    daemon.dir.mkdir()
    for path in daemon.dir, fleet.key:
        shutil.chown(path, NOBODY, NOBODY)
    daemon.prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


AF_PACKET = "dpdk:net_af_packet0,iface=eth1"
PORTS = {
    "udp4": ["udp:eth1", "udp:eth1"],
    "udp6": ["udp:eth1", "udp:eth1"],
    # ICMP comes to the first through the kernel, and to the second's poll core.
    "dpdk": [AF_PACKET, f"{AF_PACKET},address=10.78.1.9/24,gateway=10.78.1.1"],
}


@pytest.mark.parametrize("kind", PORTS)
def test_routes_are_those_of_the_probes_and_disturb_nothing(network, fleet, kind):
    watched = Watched(network, ipv6=kind == "udp6")
    daemons = start(fleet, watched.fabric, PORTS[kind])
    for daemon in daemons:
        if kind != "dpdk":
            make_unprivileged(fleet, daemon)
        daemon.start()
    for host, daemon in enumerate(daemons):
        route = wait_complete(daemon)
        assert hops_of(route) == watched.true_hops(host, route) and len(route["paths"]) == 4
        wait_for("its record", lambda: hops_of(route) in map(hops_of, daemon.records("route")))
        (port,) = daemons[1 - host].query("routes", node=daemon.name)["ports"]
        assert port["first_hop"] == hops_of(route)[0][0]
    if kind == "udp6":
        assert watched.labels() == {path["flow_label"] for daemon in daemons
                                    for path in wait_complete(daemon)["paths"]}
    assert watched.packets_of_another_class() == 0
    if kind != "udp6":
        for host, daemon in enumerate(daemons):
            route = wait_complete(daemon)
            send_icmp_noise(watched.fabric.leaves[host], route, rounds=5)
            wait_for("the noise", lambda: daemon.telemetry()["tracing"]["ignored"] >= 5 * 4)
            assert hops_of(wait_complete(daemon)) == hops_of(route)
    prober = wait_for("an edge", lambda: [daemon for daemon in daemons if daemon.records("edge")])[0]
    edges = prober.wait_records("edge", len(prober.records("edge")) + 2)
    assert not any(edge["lost_forward"] or edge["lost_backward"] for edge in edges)
    for telemetry in (daemon.telemetry() for daemon in daemons):
        counters = telemetry["ports"][0]["counters"]
        assert telemetry["tracing"]["answered"] >= 9 and telemetry["tracing"]["route_changes"] == 0
        assert [counters[name] for name in ("tx_refused", "tx_stamp_stale")] == [0, 0]
        assert telemetry["ports"][0]["drops"]["too_short"] == 0


def test_a_route_that_moves_is_an_event_and_a_dead_one_is_kept(network, fleet):
    watched = Watched(network)
    fabric = watched.fabric
    near, _ = [daemon.start() for daemon in start(fleet, fabric, PORTS["udp4"])]
    before = hops_of(wait_complete(near))
    dead = int(before[0][1] == watched.link(0, 1, 0))
    moving = [path for path, hops in enumerate(before) if hops == before[0]]
    with near.connect() as client:
        client.sendall(b'{"type": "subscribe", "types": ["route"]}\n')
        events = map(json.loads, client.makefile())
        assert next(events)["status"] == "success"
        sent = near.telemetry()["tracing"]["sent"]
        fabric.spines[dead].nft("table ip dead { chain in { type filter hook prerouting priority -1; "
                                "policy drop; }; }")
        wait_for("new traces", lambda: near.telemetry()["tracing"]["sent"] >= sent + 4)
        assert hops_of(wait_complete(near)) == before

        for number, leaf in enumerate(fabric.leaves):
            leaf.ip(f"route replace 10.78.0.0/16 via {watched.link(number, 1 - dead, 0)}")
        changed = []
        while len(changed) < len(moving):
            changed += next(events).get("changed_paths", [])
    assert sorted(changed) == moving
    assert hops_of(wait_complete(near)) == 4 * [[before[0][0], watched.link(0, 1 - dead, 0),
                                                 watched.link(1, 1 - dead, 1)]]


def test_silent_routers_leave_gaps_and_a_rate_of_0_sends_nothing(network, fleet):
    fabric = Watched(network).fabric
    for spine in fabric.spines:
        spine.nft("table ip mute { chain out { type filter hook output priority 0; policy drop; }; }")
    fabric.leaves[1].nft('table ip count { counter traces {}; chain in { type filter hook prerouting '
                         'priority 0; iifname "h1" ip ttl < 32 counter name traces; }; }')
    near, far = start(fleet, fabric, PORTS["udp4"])
    far.arguments.append("--trace-rate=0")
    near.start(), far.start()

    def gapped():
        paths = [path for route in near.query("routes")["routes"] for path in route["paths"]]
        return paths and all(not path.get("partial") and [hop is None for hop in path["hops"]] == [
            False, True, False] for path in paths)

    wait_for("routes without their spines", gapped, PATIENCE_S, interval=0.2)
    reply = far.query("routes")
    assert (reply["ports"][0]["tracing"], reply["routes"], far.records("route")) == ("off", [], [])
    assert "packets 0 " in fabric.leaves[1].run("nft", "list counter ip count traces").stdout


def test_peers_on_one_segment_are_sent_no_traces(network, fleet):
    near, _ = fleet.on_hosts(network.pair(), "--port=udp:eth0")
    assert hops_of(wait_complete(near)) == 8 * [[]]
    assert near.telemetry()["tracing"]["sent"] == 0
