# SPDX-License-Identifier: BSD-3-Clause
"""The map of a fabric of real routers, and its wiring."""

import json
import signal
import sys

import pytest

from lab.diagnosis import wait_named
from lab.fabrics import LeafSpine, Rails, announce
from lab.programs import ROOT, sonde, wait_for

sys.path.insert(0, str(ROOT / "lib/client/python"))
from sonde import Client  # noqa: E402


def wait_map(daemon, what, condition, timeout=40):
    last = {}

    def reached():
        last.update(daemon.query("map"))
        return last["status"] == "success" and condition(last)

    try:
        wait_for(what, reached, timeout, interval=0.3)
    finally:
        print({key: last.get(key) for key in ("error", "switches", "coverage", "miswired")})
    return last


def sizes(found):
    return len(found["switches"]), len(found["links"]), found["coverage"]["ports_placed"]


def wait_true_map(daemon, fabric):
    """Until each switch is a router, each link a cable's direction, and each port on its leaf."""
    router_of = {address: router for router, addresses in fabric.addresses.items() for address in addresses}
    tiers = {router: tier for tier, routers in enumerate((fabric.leaves, fabric.spines, fabric.cores), 1)
             for router in routers}
    found = wait_map(daemon, "whole map", lambda found: sizes(found) == (
        len(tiers), len(fabric.ends), len(fabric.hosts) * fabric.rails) and not found["gaps"])
    routers = {}
    for one in found["switches"]:
        owners = {router_of[address] for address in one["addresses"]}
        assert len(owners) == (not one.get("silent")), one
        routers[one["switch"]] = owners.pop() if owners else fabric.spines[0]
        assert one["tier"] == tiers[routers[one["switch"]]]
    assert {(routers[link["from"]], routers[link["to"]]) for link in found["links"]} == set(fabric.ends)
    for link in found["links"]:
        assert link["to_address"] in (None, fabric.ends[routers[link["from"]], routers[link["to"]]][1])
    for port in found["ports"]:
        assert routers[port["switch"]] == fabric.leaves[fabric.leaf_of(int(port["node"][1:]),
                                                                       int(port["port"][-1]))]
    assert found["miswired"] == []
    return found


def summaries(found):
    return [one["summary"] for one in found["miswired"]]


def test_a_dozen_hosts_map_their_fabric_under_the_icmp_limit(network, fleet):
    fabric = LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3)
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports)
    wait_true_map(daemons[5], fabric)
    # Routes come faster than their hops at first, so a leaf can turn `unjoined` again for a while.
    found = wait_map(daemons[0], "coverage", lambda found: found["coverage"]["links_covered"] == 32
                     and sizes(found) == (8, 32, 12) and not found["gaps"]
                     and sum(len(one["addresses"]) for one in found["switches"]) == 44)
    assert [group.get("nodes") for group in found["groups"]] == [
        [f"n{host}" for host in fabric.under(leaf)] for leaf in range(4)] + [None]

    with Client(daemons[2].dir) as client:
        assert client.map()["groups"] == found["groups"]

    names = fleet.folder / "names"
    names.write_text("".join(f"s{number} {fabric.addresses[spine][-1]}\n"
                             for number, spine in enumerate(fabric.spines)) + "top 10.79.2.1 n6:eth1\n")
    table = daemons[1].sonde("map", "--fabric", names).stdout
    assert "12 of 12 ports are placed" in table
    rows = [line.split() for line in table.splitlines()]
    assert ["top", "leaf", "4", "7", "n[6-8]", "udp:eth1"] in rows
    assert ["top", "10.79.2.7", "s3", "10.79.2.6"] in [row[:4] for row in rows]

    def from_journals():
        done = sonde("map", "--json", *(daemon.dir for daemon in daemons), status=None)
        return done.returncode == 0 and json.loads(done.stdout)["switches"] == found["switches"]

    wait_for("the same map in the journals", from_journals, interval=1)


def test_three_tiers_over_ipv6(network, fleet):
    fabric = LeafSpine(network, leaves=4, spines=2, hosts_per_leaf=2, pods=2, cores=2, ipv6=True,
                       icmp_limit=False)
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports)
    wait_true_map(daemons[0], fabric)
    labels = [line.split()[1:] for line in daemons[0].sonde("map", "--format", "labels").stdout.splitlines()]
    assert [len(set(tier)) for tier in zip(*labels)] == [4, 2, 1]


def test_a_silent_spine_and_one_that_answers_from_its_loopback(network, fleet):
    fabric = LeafSpine(network, leaves=3, spines=3, hosts_per_leaf=2, icmp_limit=False)
    fabric.silence(fabric.spines[0])
    loopback = fabric.answer_from_loopback(fabric.spines[1])
    found = wait_true_map(fleet.on_hosts(fabric.hosts, *fabric.ports)[0], fabric)
    assert sorted(len(one["addresses"]) for one in found["switches"] if one["tier"] == 2) == [0, 1, 3]
    assert [loopback] in [one["addresses"] for one in found["switches"]]


@pytest.mark.parametrize("readdress", [False, True], ids=["addresses stay", "addresses follow"])
def test_swapped_cables_are_one_finding_until_mended(network, fleet, readdress):
    fabric = LeafSpine(network, leaves=2, spines=1, hosts_per_leaf=3, rails=2, shared_spines=True)
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports)
    wait_map(daemons[0], "leaves", lambda found: sizes(found) == (6, 8, 12) and not found["gaps"])
    fabric.swap_cables(4, readdress=readdress)
    wait_named(daemons[0], ("miswired", "n4"), fields=("kind", "node"))
    assert summaries(daemons[1].query("map")) == ["the cables of n4 udp:eth1 and udp:eth2 are swapped"]
    fabric.mend()
    wait_map(daemons[0], "mending", lambda found: summaries(found) == [], 60)


def test_switches_that_do_not_route_are_known_by_lldp_and_held_to_a_file(network, fleet):
    fabric = Rails(network, hosts=4, rails=1)
    listed = fleet.folder / "fabric"
    listed.write_text("a n[0-1]:eth1\nb n[2-3]:eth1\n")
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports, "--fabric", listed)

    def places(found):
        return [(port["switch"], port["placed_by"]) for port in found["ports"]]

    def heard(found):
        announce(fabric.switches[1], 1, "a", ["p0", "p1"])
        announce(fabric.switches[1], 2, "b", ["p2", "p3"])
        return places(found) == 2 * [("a", "lldp")] + 2 * [("b", "lldp")]

    wait_map(daemons[0], "places", lambda found: places(found) == 2 * [("a", "file")] + 2 * [("b", "file")])
    assert wait_map(daemons[0], "LLDP", heard)["miswired"] == []

    listed.write_text("a n0:eth1\nb n[1-3\n")
    daemons[0].signal(signal.SIGHUP)
    wait_for("complaint", lambda: f"{listed}:2: " in daemons[0].log())
    listed.write_text("a n0:eth1\nb n[1-3]:eth1\n")
    daemons[0].signal(signal.SIGHUP)
    found = wait_map(daemons[0], "finding", summaries)
    assert [(one["node"], one["switch"], one["expected_switch"]) for one in found["miswired"]] == [
        ("n1", "a", "b")]
    wait_named(daemons[0], ("miswired", "n1"), fields=("kind", "node"))
