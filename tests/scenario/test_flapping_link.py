# SPDX-License-Identifier: BSD-3-Clause
"""A link between real routers that drops for a second now and then is one finding: `flapping`."""

import time

from lab.fabric_faults import MappedFleet
from lab.fabrics import LeafSpine
from lab.programs import wait_for

LEAF, SPINE = 1, 2
PERIOD_S = 13


def test_three_short_drops_hold_a_link_through_a_failover_until_root_clears_it(fleet, network):
    fabric = LeafSpine(network, leaves=4, spines=3, hosts_per_leaf=2)
    mapped = MappedFleet(fabric, fleet)
    asked = mapped.daemons[5]

    def found(query):
        return [fault for fault in asked.query(query).get("faults", [])
                if fault["kind"] not in ("overloaded", "stalled", "unreachable")]

    def shows(query, *kinds):
        return [(fault["kind"], fault["scope"], set(fault["addresses"])) for fault in found(query)] == [
            (kind, "link", set(fabric.link_addresses(LEAF, SPINE))) for kind in kinds]

    def wait_shown(query, *kinds):
        try:
            wait_for(f"{kinds} in {query}", lambda: shows(query, *kinds), interval=0.25)
        finally:
            print(asked.sonde("incidents").stdout)
        return found(query)

    for number in (1, 2, 3):
        began = time.monotonic()
        fabric.lose(LEAF, SPINE, 1, "both")
        time.sleep(1)
        fabric.mend()
        if number < 3:
            wait_for(f"drop {number}", lambda: shows("incidents", "dead")
                     and found("incidents")[0]["count"] == number, interval=0.25)
            assert all(fault["kind"] != "flapping" for fault in found("diagnose"))
            time.sleep(max(0, began + PERIOD_S - time.monotonic()))
    [fault] = wait_shown("diagnose", "flapping")
    assert fault["certain"] and fault["evidence"].startswith("3 drops") and fault["hosts"] == "n[2-3]"
    assert f"sonde clear --fault {fault['id']}" in asked.sonde("diagnose", status=1).stdout
    [incident] = wait_shown("incidents", "flapping")
    assert incident["open"] and incident["count"] == 3 and shows("faults", "flapping")

    wait_for("a keeper's copy", lambda: '"flapping"' in (mapped.daemons[1].dir / "incidents.log").read_text())
    mapped.daemons[0].kill()
    wait_for("a new reference", lambda: (reply := asked.query("incidents")).get("keeper", "n0") != "n0"
             and not reply["partial"])
    assert [held["id"] for held in wait_shown("diagnose", "flapping")] == [fault["id"]]
    assert [(held["open"], held["count"]) for held in found("incidents")] == [(True, 3)]

    asked.sonde("clear", "--fault", fault["id"])
    assert all(fault["kind"] != "flapping" for fault in found("diagnose") + found("faults"))
    assert not wait_shown("incidents", "flapping")[0]["open"]
