# SPDX-License-Identifier: BSD-3-Clause
"""Sixteen daemons in namespaces on a bridge, each with its clock falsified differently.

A busy machine can stall the reference into a failover at any point, so these tests take any chain
of sound joins. That there is no needless one is tested in tests/sim/test_failover.c.
"""

import json
import os
import signal

from lab.libsonde import readings
from lab.programs import wait_for
from lab.timescales import check_continues, find_timescale, wait_agreement

SETTINGS = ("--port", "udp:eth0", "--cadence", "20ms", "--window", "1s", "--holdover", "3s")
# Sixteen sanitized daemons take most of a core, and on a busy machine they starve out of sync.
HOSTS = 6 if "SONDE_SANITIZED" in os.environ else 16


def start_in_reverse(network, fleet):
    hosts = [network.host() for _ in range(HOSTS)]
    switch = network.switch(hosts)
    daemons = fleet.on_hosts(hosts, *SETTINGS, start=False)
    for daemon in reversed(daemons):
        daemon.start()
    return switch, daemons


def check_live_time(fleet, daemons, agreed):
    for daemon in daemons:
        for reading in wait_for(f"time on {daemon.name}", lambda: [
                each for each in readings(daemon.dir, 3) if each.state in ("in_sync", "holdover")]):
            timescale = find_timescale(fleet, reading.timescale_id)
            check_continues(fleet, agreed, timescale)
            assert reading.earliest_ns <= fleet.cluster_ns(timescale, reading.after_ns)
            assert reading.latest_ns >= fleet.cluster_ns(timescale, reading.before_ns)


def check_records(fleet, records):
    estimates = [record for record in records if record.get("offset_ns") is not None]
    assert estimates
    for record in estimates:
        fleet.error_ns(record)


def test_failover_restart_and_the_fleets_journal(network, fleet):
    _, daemons = start_in_reverse(network, fleet)
    first = wait_agreement(daemons)
    check_live_time(fleet, daemons, first)
    reference = fleet.daemons[first["reference"]]
    others = [daemon for daemon in daemons if daemon is not reference]
    keeper = daemons[(daemons.index(reference) + 1) % len(daemons)]
    wait_for("copy of a clock record", lambda: first["timescale_id"] in keeper.query(
        "journal", of=reference.name, types=["clock"])["lines"])

    reference.kill()
    second = wait_agreement(others, unlike=first["timescale_id"])
    check_continues(fleet, first, second)
    check_live_time(fleet, others, second)

    done = others[-1].sonde("journal", "--since", "10m", "-o", fleet.folder / "all.jsonl", status=1)
    assert f"node {reference.name} does not answer" in done.stderr
    records = list(map(json.loads, (fleet.folder / "all.jsonl").read_text().splitlines()))
    for kind in ("clock", "wall", "timescale"):
        assert {r["node"] for r in records if r["type"] == kind} == set(fleet.daemons)
    used = {r["timescale_id"] for r in records if r["type"] == "clock" and r["status"] == "ok"}
    defined = {r["timescale_id"] for r in records if r["type"] == "timescale"}
    assert {first["timescale_id"], second["timescale_id"]} <= used <= defined
    check_records(fleet, records)

    reference.start()
    others[-1].kill()
    others[-1].start()
    check_continues(fleet, second, wait_agreement(daemons))
    check_live_time(fleet, daemons, second)
    clocks = json.loads(reference.sonde("status", "--json").stdout)["fleet"]["clocks"]
    assert [clock["node"] for clock in clocks] == list(fleet.daemons)


def test_partition_and_heal(network, fleet):
    switch, daemons = start_in_reverse(network, fleet)
    first = wait_agreement(daemons)
    minority = {fleet.daemons[first["reference"]], *daemons[-(HOSTS // 5):]}
    majority = [daemon for daemon in daemons if daemon not in minority]
    cables = [f"p{daemons.index(daemon)}" for daemon in minority]

    switch.ip("link add br1 type bridge", "link set br1 up",
              *(f"link set {cable} master br1" for cable in cables))
    second = wait_agreement(majority, unlike=first["timescale_id"])
    check_continues(fleet, first, second)
    for daemon in minority:
        daemon.wait_state("no_time")
        wait_for("reading without time", lambda: readings(daemon.dir)[0].state == "no_time")
        assert daemon.records("timescale")[-1]["timescale_id"] == first["timescale_id"]
        assert daemon.records("clock", status="holdover")

    switch.ip(*(f"link set {cable} master br0" for cable in cables))
    check_continues(fleet, second, wait_agreement(daemons))
    check_live_time(fleet, daemons, second)
    for daemon in daemons:
        check_records(fleet, daemon.records("clock") + daemon.records("edge"))


def test_sighup_takes_a_new_member_list_and_keeps_the_estimates(fleet):
    daemons = fleet.on_loopback(4, "--cadence", "5ms", "--window", "500ms", start=False)
    members = daemons[0].arguments[3].split(",")
    config = fleet.folder / "config.json"
    config.write_text(json.dumps({"nodes": members[:3]}))
    for daemon in daemons:
        daemon.arguments[2:4] = ["--config", config]
    for daemon in daemons[:3]:
        daemon.start()
    timescale = wait_agreement(daemons[:3])

    wait_for("copies", lambda: '"clock"' in daemons[0].query("journal", of="n2")["lines"])
    config.write_text("{")
    daemons[0].signal(signal.SIGHUP)
    wait_for("a complaint", lambda: "keeping the old member list" in daemons[0].log())
    config.write_text(json.dumps({"nodes": [members[0], members[3], members[1]]}))
    daemons[2].stop()
    staying = [daemons[0], daemons[1], daemons[3].start()]
    for daemon in daemons[:2]:
        daemon.signal(signal.SIGHUP)

    assert wait_agreement(staying)["timescale_id"] == timescale["timescale_id"]
    check_live_time(fleet, staying, timescale)
    assert daemons[1].query("members")["members"] == ["n0", "n3", "n1"]
    assert "no cluster time" not in daemons[1].log()
    assert len(daemons[1].records("timescale")) == 1
    assert '"node":"n2"' in daemons[1].sonde("journal", "--nodes", "n2", status=1).stdout
    assert "no other node has its records" in daemons[1].sonde("journal", "--nodes", "n9", status=1).stderr
