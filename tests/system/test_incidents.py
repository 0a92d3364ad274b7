# SPDX-License-Identifier: BSD-3-Clause
"""Faults are remembered as incidents, whatever becomes of the host that saw them."""

import json
import sys
import time

import pytest

from lab.diagnosis import network_faults
from lab.fabrics import Rails
from lab.programs import ROOT, wait_for
from lab.users import NOBODY, as_user

sys.path.insert(0, str(ROOT / "lib/client/python"))
import sonde as client_package  # noqa: E402


def of_the_fabric(reply):
    return network_faults(reply["faults"])


def wait_listed(daemon, *expected, reference=None):
    """Each is a fault's kind, node, count and whether it is open."""
    last = {"faults": []}

    def listed():
        last.update(daemon.query("incidents"))
        found = [(fault["kind"], fault["node"], fault["count"], fault["open"])
                 for fault in of_the_fabric(last)]
        return (sorted(found) == sorted(expected) and last.get("partial") is False
                and reference in (None, last["keeper"]))

    try:
        wait_for(f"the incidents {expected}", listed, interval=0.1)
    finally:
        print(last)
    return {fault["kind"]: fault for fault in of_the_fabric(last)}


def stored(daemon):
    path = daemon.dir / "incidents.log"
    return [json.loads(line) for line in path.read_text().split("\n")[1:-1]] if path.exists() else []


def test_an_incident_outlasts_its_reference_and_every_daemon(fleet, network):
    rails = Rails(network, hosts=4, rails=1)
    daemons = fleet.on_hosts(rails.hosts, *rails.ports)
    asked = daemons[3]
    for daemon in daemons:
        daemon.wait_state(reference="n0")
    wait_listed(asked)

    before_ns = asked.query("journal_time")["cluster_ns"]
    rails.hosts[3].run("ip", "link", "set", "eth1", "down")
    opened = wait_listed(asked, ("dead", "n3", 1, True))["dead"]
    assert before_ns <= opened["first_ns"] <= asked.query("journal_time")["cluster_ns"]
    assert "eth1 is down" in opened["evidence"] and opened["hosts"] == "n3"
    assert [fault["id"] for fault in of_the_fabric(asked.query("faults"))] == [opened["id"]]
    assert daemons[0].wait_records("incident", kind="dead", open=True)[0]["fault"]["port"] == "udp:eth1"
    wait_for("the keepers' copies", lambda: all(
        any(record["kind"] == "dead" for record in stored(daemon)) for daemon in daemons[1:3]))
    assert stored(asked) == []

    daemons[0].kill()
    (daemons[0].dir / "incidents.log").unlink()
    wait_listed(asked, ("dead", "n3", 1, True), ("stalled", "n0", 1, True), reference="n1")
    rails.hosts[3].run("ip", "link", "set", "eth1", "up")
    daemons[0].start()
    ended = wait_listed(asked, ("dead", "n3", 1, False), ("stalled", "n0", 1, False))
    assert ended["dead"]["first_ns"] == opened["first_ns"] < ended["stalled"]["first_ns"]
    assert ended["stalled"]["first_ns"] <= ended["dead"]["last_ns"]
    wait_for("the returned host to catch up", lambda: {"dead", "stalled"} <= {
        record["kind"] for record in stored(daemons[0]) if not record["open"]})
    assert len({record["incident"] for record in stored(daemons[0]) if record["kind"] == "dead"}) == 1

    for daemon in daemons:
        daemon.stop()
    for daemon in daemons:
        daemon.start()
    assert wait_listed(asked, ("dead", "n3", 1, False), ("stalled", "n0", 1, False)) == ended

    def kinds(*words):
        reply = json.loads(asked.sonde("incidents", "--json", *words).stdout)
        return [fault["kind"] for fault in of_the_fabric(reply)]

    assert kinds("--since", "12h") == ["dead", "stalled"] and kinds("--nodes", "n[0-1]") == ["stalled"]
    assert kinds("--since", "now") == kinds("--until", "1h") == []
    assert "dead: n3 udp:eth1, both ways" in asked.sonde("incidents").stdout
    assert "not among the members now: m7" in asked.sonde("incidents", "--nodes", "m7").stdout
    for words in (["--since", "soon"], ["--since", "1h", "--until", "2h"], ["--nodes", "n[1"],
                  ["--since", round(time.time()) + 100]):
        asked.sonde("incidents", *words, status=2)
    assert asked.query("incidents", nodes=[1])["code"] == "bad_request"
    with client_package.Client(asked.dir) as client:
        assert of_the_fabric(client.incidents(since_ns=before_ns, nodes=["n3"])) == [ended["dead"]]
        assert of_the_fabric(client.faults()) == []
        with pytest.raises(client_package.QueryError, match="no flapping link"):
            client.clear_fault(opened["id"])
    with as_user(NOBODY):
        assert asked.query("clear_fault")["code"] == "forbidden"
    assert asked.query("trade_incidents", node="n0")["code"] == "forbidden"

    # The reference's daemon has restarted, but its host has not.
    rails.hosts[2].run("ip", "link", "set", "eth1", "down")
    wait_for("the keepers' copies of a later run", lambda: sum(
        any(record["hosts"] == "n2" and record["kind"] == "dead" for record in stored(daemon))
        for daemon in daemons) >= 3, 15)
