# SPDX-License-Identifier: BSD-3-Clause
"""Whole jobs: the hosts that `place` picks, and the rails that `alloc --nodes` gives them."""

import json
import os
import re
from collections import defaultdict

import pytest

from lab.fabrics import Rails
from lab.programs import wait_for
from lab.scheduling import A3_HOST, Line
from lab.users import NOBODY, as_user


def start(fleet, network, hosts, rails):
    fabric = Rails(network, hosts, rails)
    daemons = fleet.on_hosts(fabric.hosts, *fabric.ports, "--cadence", "20ms", "--topology", A3_HOST)
    wait_ailing(daemons[0], set())
    return fabric, daemons


def wait_ailing(daemon, wanted, state=None):
    """Until just these ports, as (node, interface), are not healthy."""
    def reached():
        hosts = daemon.query("fleet")["hosts"]
        ailing = {(host["node"], port["port"][4:]): port["health"] for host in hosts for port in host["ports"]
                  if port["health"] != "healthy"}
        return all(host["ports"] for host in hosts) and set(ailing) == wanted and (
            state is None or set(ailing.values()) == {state})

    wait_for(f"ailing ports {wanted}", reached, 60, 0.1)


def alloc(daemon, owner, nodes, *words, **options):
    return json.loads(daemon.sonde("alloc", "--json", "--owner", owner, "--nodes", nodes, *words,
                                   **options).stdout)


def nics(reply):
    """As the job's settings name them, which must agree with the rest of the reply."""
    names = reply["env"]["UCX_NET_DEVICES"].split(",")
    assert names == [nic["nic"] for nic in reply["nics"]]
    assert all(gpu["env"]["UCX_NET_DEVICES"].split(",") == names for gpu in reply["gpus"])
    return names


def test_two_hosts_that_cannot_reach_each_other_are_not_placed_together(fleet, network):
    fabric, daemons = start(fleet, network, hosts=5, rails=1)
    assert daemons[2].query("place", hosts=4)["nodes"] == ["n0", "n1", "n2", "n3"]
    fabric.droppers[1].drop('iifname "p0" oifname "p1"', 'iifname "p1" oifname "p0"')
    wait_for("the fault", lambda: [(fault["kind"], fault["scope"]) for fault in
                                   daemons[2].query("diagnose")["faults"]].count(("dead", "pair")))
    assert "can all talk" in daemons[2].query("place", hosts=5)["error"]
    placed = json.loads(daemons[3].sonde("place", "--hosts", 4, "--json").stdout)
    assert len(placed["nodes"]) == 4 and not {"n0", "n1"} <= set(placed["nodes"])
    assert placed["rails"] == ["0"]
    said = daemons[0].sonde("place", "--hosts", 2, "--nodes", "n[0-1]", status=1)
    assert said.stdout == "" and re.search("dead: n[01] udp:eth1 .* n[01] udp:eth1", said.stderr)
    assert daemons[0].sonde("alloc", "--nodes", "n[0-1]", "--owner", "job", status=1).stdout == ""
    assert daemons[0].sonde("place", "--hosts", 2, "--nodes", "n[3-4]").stdout == "n[3-4]\n"

    # A lease takes its host out, and shows in `fleet`.
    first = daemons[4].query("allocate", gpus="0-2", owner="first")
    said = daemons[4].sonde("alloc", "--gpus", "2,5", "--owner", "second")
    assert f"GPU 2 is also in lease {first['lease']}, of \"first\"" in said.stderr
    wait_for("the leases", lambda: daemons[0].query("fleet", nodes="n4")["hosts"][0]["leases"] == 2)
    host, = daemons[0].query("fleet", nodes="n4")["hosts"]
    assert (host["leased_gpus"], host["gpus_leased_twice"]) == ([0, 1, 2, 5], [2])
    row, = (line for line in daemons[0].sonde("fleet").stdout.splitlines() if line.startswith("n4"))
    assert " 0-2,5 " in row and "leased twice: GPU 2" in row
    assert "holds a lease: n4" in daemons[0].sonde("place", "--hosts", 4, status=1).stderr
    daemons[0].sonde("place", "--hosts", 2, "--nodes", "n[3-9]", status=2)


def test_a_rail_on_which_two_hosts_are_not_probed_does_not_vouch_for_them(fleet, network):
    fabric, daemons = start(fleet, network, hosts=6, rails=3)
    rails = defaultdict(set)
    for number, daemon in enumerate(daemons):
        for edge in daemon.telemetry()["edges"]:
            rails[frozenset({number, int(edge["dst"][1:])})].add(int(edge["src_port"][-1]))
    a, b = pair = next(pair for pair in rails if len(rails[pair]) == 2)
    probed = rails[pair]

    def part(rail, faults):
        fabric.droppers[rail].drop(f'iifname "p{a}" oifname "p{b}"', f'iifname "p{b}" oifname "p{a}"')
        wait_for("the fault", lambda: [(fault["kind"], fault["scope"]) for fault in
                                       daemons[0].query("diagnose")["faults"]] == [("dead", "pair")] * faults)
        return daemons[0].query("place", hosts=2, nodes=f"n{a},n{b}")

    # While they talk on one rail, the fault is that of the other alone.
    assert len(part(probed.pop(), 1)["rails"]) == 2
    assert "on no rail on which they are probed" in part(probed.pop(), 2)["error"]


def test_a_jobs_hosts_get_the_same_rails_whatever_happens_between_their_calls(fleet, network):
    fabric, (n0, n1, n2, n3) = start(fleet, network, hosts=4, rails=3)
    assert nics(alloc(n1, "early", "n[1-3]", "--gpus", 0)) == ["eth1", "eth2", "eth3"]
    fabric.switches[1].ip("link set p1 down")
    fabric.switches[2].ip("link set p2 down")
    wait_ailing(n0, {("n1", "eth1"), ("n2", "eth2")}, "down")
    assert "is degraded: n2" in n0.query("place", hosts=3)["error"]
    assert n0.query("place", hosts=3, allow_degraded=True)["rails"] == ["0", "2"]
    assert "SONDE_LEFT_OUT='eth2: its health is down" in n2.sonde("alloc", "--dry-run", "--env").stdout
    late = alloc(n2, "early", "n3,n2,n1,n2", "--gpus", 7)
    assert nics(late) == ["eth1", "eth2", "eth3"] and "eth2 is down" in " ".join(late["warnings"])

    # With another rail dead on each of two hosts, they get the one that both have.
    assert nics(alloc(n1, "job", "n[1-3]")) == ["eth3"]
    said = n2.sonde("alloc", "--owner", "job", "--nodes", "n[1-3]", "--env")
    assert "UCX_NET_DEVICES='eth3'" in said.stdout and "SONDE_LEFT_OUT='eth1" in said.stdout
    assert "eth1 (rail 0) is left out: it is down on n1" in said.stderr
    assert "eth2 (rail 1) is left out: it is down on n2" in said.stderr
    assert n2.query("allocate", owner="job", nodes="n[1-2]")["code"] == "owner_in_use"
    assert n2.query("allocate", owner="job", nodes="n[1-3]", job="afresh")["code"] == "owner_in_use"
    assert nics(alloc(n2, "job", "n[1-3]", "--job", "job")) == ["eth3"]
    assert "not among" in n0.query("allocate", owner="job", nodes="n[1-3]")["error"]

    # The next reference learns of the choice from the leases.
    fabric.switches[1].ip("link set p1 up")
    fabric.switches[2].ip("link set p2 up")
    wait_ailing(n0, set())
    wait_for("no fault", lambda: n0.query("faults")["faults"] == n0.query("diagnose")["faults"] == [],
             60, 0.2)
    assert nics(alloc(n3, "job", "n[1-3]", "--dry-run")) == ["eth3"]
    assert n3.query("fleet")["reference"] == "n0"
    n0.kill()
    assert nics(alloc(n3, "job", "n3,n[1-2]", "--timeout", "30s")) == ["eth3"]
    assert nics(alloc(n3, "next", "n[1-3]", "--timeout", "30s")) == ["eth1", "eth2", "eth3"]


def test_without_the_reference_no_nic_is_named(fleet):
    daemon, _ = fleet.on_loopback(2, "--topology", A3_HOST, start=False)
    daemon.start().connect().close()
    said = daemon.sonde("alloc", "--owner", "job", "--nodes", "n[0-1]", "--env", "--timeout", "300ms")
    assert "SONDE_LEASE" in said.stdout and "NCCL" not in said.stdout and "UCX" not in said.stdout
    assert "reference" in said.stderr
    reply = daemon.query("allocate", owner="job")
    assert reply["env"] == {} and all(set(gpu["env"]) <= {"SONDE_CPUS"} for gpu in reply["gpus"])
    assert daemon.query("allocate", owner="alone", nodes="n0")["env"] != {}

    # Neither a client that has gone nor one that still waits holds up the exit.
    with Line(daemon) as gone:
        gone.send("allocate", owner="gone", nodes="n[0-1]", timeout_ms=100)
    daemon.query("allocate", nodes="n[0-1]", timeout_ms=500, dry_run=True)
    with Line(daemon) as waiting:
        waiting.send("allocate", owner="waiting", nodes="n[0-1]", timeout_ms=60000)
        assert "waiting" not in [lease["owner"] for lease in daemon.query("leases")["leases"]]
        daemon.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="posing as another user needs root")
def test_a_user_cannot_fix_the_rails_of_roots_job(fleet):
    first, second = fleet.on_loopback(2, "--topology", A3_HOST, start=False)
    first.start().connect().close()
    with as_user(NOBODY):
        assert first.query("allocate", owner="job", nodes="n[0-1]", timeout_ms=1)["rails"] is None
    second.start().connect().close()
    assert nics(alloc(second, "job", "n[0-1]", "--timeout", "30s"))


def test_in_a_large_fleet_only_the_jobs_hosts_are_looked_at(fleet, network):
    host = network.host()
    daemons = [fleet.add(f"n{index}", "--nodes", "n[0-99]=127.0.0.1", "--control-port", 7000, "--topology",
                         A3_HOST, host=host).start() for index in range(3)]
    daemons[0].query("force_quorum")
    wait_for("a set", lambda: daemons[1].query("place", hosts=2, nodes="n[1-3]").get("nodes") == ["n1", "n2"])
    assert "97 hosts are not heard: n[3-99]" in daemons[1].query("place", hosts=9)["error"]
    assert len(nics(alloc(daemons[1], "job", "n[1-2]"))) == 4
    assert "n3 are not known (it has never joined)" in alloc(daemons[1], "other", "n[1-3]")["not_steered"]
