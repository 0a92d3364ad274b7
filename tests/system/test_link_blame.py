# SPDX-License-Identifier: BSD-3-Clause
"""A bad cable between real routers is named, live and from the journals. tests/fabric has more."""

import json

from lab.fabric_faults import MappedFleet, lossy_uplink
from lab.fabrics import LeafSpine
from lab.programs import sonde, wait_for


def test_a_lossy_uplink_is_one_finding_with_the_flows_to_check_it_by(network, fleet):
    fabric = LeafSpine(network, leaves=3, spines=3, hosts_per_leaf=2, icmp_limit=False)
    mapped, case = MappedFleet(fabric, fleet), lossy_uplink(1, 2, "up", 0.05)
    _, (fault,) = mapped.name(case, timeout=40)
    assert 0 < fault["loss_ratio"] < 0.1 and fault["flows"]
    for flow in fault["flows"]:
        host = int(flow["src"][1:])
        chosen = fabric.leaves[1].run(
            "ip", "route", "get", flow["dst_address"], "from", flow["src_address"], "iif", f"h{host}",
            "ipproto", "udp", "sport", str(flow["src_udp_port"]), "dport", str(flow["dst_udp_port"])).stdout
        assert " dev s2 " in chosen, (flow, chosen)
    shown = mapped.asked.sonde("diagnose", status=1).stdout
    assert f"lossy: link {fault['from']} -> {fault['to']}\n" in shown
    assert f"addresses:  {' '.join(fault['addresses'])}\n  check with: udp 10.78." in shown

    def journals_agree():
        reply = json.loads(sonde("diagnose", "--json", *(daemon.dir for daemon in mapped.daemons),
                                 status=None).stdout or "{}")
        found = [one for one in reply.get("faults", []) if one["kind"] == "lossy"]
        return mapped.names(found, [case]) and found[0]["id"] == fault["id"]

    wait_for("the same finding in the journals", journals_agree, interval=1)
    mapped.clear()
