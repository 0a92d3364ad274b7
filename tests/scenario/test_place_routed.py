# SPDX-License-Identifier: BSD-3-Clause
"""Dead links between real routers, as `place` and `alloc --nodes` heed them."""

from lab.fabrics import LeafSpine
from lab.programs import wait_for
from lab.scheduling import A3_HOST


def test_a_job_across_leaves_does_without_a_rail_that_is_dead_between_them(fleet, network):
    fabric = LeafSpine(network, leaves=3, spines=2, hosts_per_leaf=2, rails=2)
    asked = fleet.on_hosts(fabric.hosts, *fabric.ports, "--topology", A3_HOST)[2]

    def rails(nodes, **fields):
        return asked.query("allocate", nodes=nodes, dry_run=True, **fields).get("rails")

    def wait_dead(scope):
        wait_for(f"a dead {scope}", lambda: ("dead", scope) in [
            (fault["kind"], fault["scope"]) for fault in asked.query("diagnose")["faults"]], 60, 0.5)

    wait_for("the map", lambda: len(asked.query("map").get("links", [])) == len(fabric.ends), 60, 0.5)
    fabric.lose(0, 1, 1, "both")
    wait_dead("link")
    assert rails("n[1-3]") == ["1"]
    assert rails("n[1-3]", keep_degraded=True) == rails("n[2-5]") == ["0", "1"]
    assert asked.query("place", hosts=4)["nodes"] == ["n2", "n3", "n4", "n5"]

    fabric.cut_uplinks(0)
    wait_dead("switch")
    assert rails("n[1-3]", keep_degraded=True) == ["1"]
    assert asked.query("place", hosts=6, allow_degraded=True)["rails"] == ["1"]
