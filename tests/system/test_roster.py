# SPDX-License-Identifier: BSD-3-Clause
"""A fleet of real daemons that grows, drains, splits and moves.

tests/sim/test_fleet_history.c tries many more histories.
"""

import json
import os
import signal

import pytest

from lab.daemon import free_ports
from lab.diagnosis import network_faults
from lab.libsonde import reading
from lab.programs import BUILD, run, sonde, wait_for
from lab.timescales import check_continues, find_timescale, wait_agreement


def add(fleet, name, places, listed, *arguments, **options):
    nodes = ",".join(f"{each}={places[each]}" for each in listed)
    return fleet.add(name, "--nodes", nodes, *arguments, **options)


def loopback_places(count):
    return {f"n{index}": f"127.0.0.1:{port}" for index, port in enumerate(free_ports(count))}


def wait_states(daemon, **states):
    wait_for(f"{states} on {daemon.name}",
             lambda: states.items() <= daemon.query("members")["states"].items())


def wait_voters(daemons, count):
    wait_for(f"{count} voters", lambda: all(each.telemetry()["quorum"]["voter_count"] == count
                                            for each in daemons))


def stop_together(daemons):
    for daemon in daemons:
        daemon.signal(signal.SIGTERM)
    assert [daemon.process.wait(30) for daemon in daemons] == [0] * len(daemons)


def check_never_lost(fleet, first, readings):
    assert len(readings) > 100 and {each.state for each in readings} <= {"in_sync", "holdover"}
    timescales = {each: find_timescale(fleet, each) for each in {taken.timescale_id for taken in readings}}
    for timescale in timescales.values():
        check_continues(fleet, first, timescale)
    for each in readings[::10]:
        assert each.earliest_ns <= fleet.cluster_ns(timescales[each.timescale_id], each.after_ns)
        assert each.latest_ns >= fleet.cluster_ns(timescales[each.timescale_id], each.before_ns)


def rotate_key(fleet, daemons, keys):
    """Each daemon has two key files, which both hold the old key at first."""
    sonde("keygen", new := fleet.folder / "new")
    for step in ((fleet.key, new), (new, fleet.key), (new, new)):
        for daemon in daemons:
            before = daemon.telemetry()["keys"]
            for file, source in zip(keys[daemon.name], step):
                file.write_text(source.read_text())
            daemon.signal(signal.SIGHUP)
            wait_for("the new keys", lambda: daemon.telemetry()["keys"] != before)


@pytest.mark.parametrize("order", ["one by one", "all at once, backwards", "shuffled"])
def test_three_grow_to_sixteen_drain_to_two_and_change_their_key(network, fleet, order):
    hosts = [network.host() for _ in range(16)]
    network.switch(hosts)
    places = {f"n{index}": host.address for index, host in enumerate(hosts)}
    names, keys, daemons = list(places), {}, []
    for name, host in zip(names, hosts):
        # The first three never learn of the longer list.
        listed = names[:3] if name in names[:3] else names[::-1] if "backwards" in order else names
        if order == "shuffled" and name not in names[:3]:
            listed = fleet.random.sample(names, 16)
        daemons.append(add(fleet, name, places, listed, "--port", "udp:eth0", host=host))
        keys[name] = [fleet.folder / f"{name}.key{place}" for place in (1, 2)]
        for file in keys[name]:
            file.touch(0o600)
            file.write_text(fleet.key.read_text())
        daemons[-1].arguments[:2] = [f"--key-file={file}" for file in keys[name]]
    first = wait_agreement([daemon.start() for daemon in daemons[:3]])
    joiners = daemons[:2:-1] if "backwards" in order else daemons[3:]
    stayers = [daemons[2], daemons[9]]
    leavers = [daemon for daemon in daemons if daemon not in stayers]
    if order == "shuffled":
        fleet.random.shuffle(joiners)
        fleet.random.shuffle(leavers)

    with reading(stayers[0]) as readings:
        for daemon in joiners:
            daemon.start()
            if order == "one by one":
                daemon.wait_state()
        wait_agreement(daemons)
        wait_voters(daemons, 16)
        for daemon in daemons:
            check_continues(fleet, first, daemon.records("timescale")[0])
        for group in [leavers] if "at once" in order else [[each] for each in leavers]:
            stop_together(group)
        wait_for("a new reference", lambda: wait_agreement(stayers)["reference"] in ("n2", "n9"))
        wait_voters(stayers, 2)
        wait_states(stayers[1], **{daemon.name: "left" for daemon in leavers})
        rotate_key(fleet, stayers, keys)
        stayers[0].wait_records("clock", len(stayers[0].records("clock", status="ok")) + 1, status="ok")
    check_never_lost(fleet, first, readings)
    assert not [record for record in stayers[0].records("timescale") if "step_ns" in record]
    assert network_faults(stayers[1].query("diagnose")["faults"]) == []


def test_a_reference_that_restarts_keeps_its_timescale(fleet):
    daemons = fleet.on_loopback(4)
    first = wait_agreement(daemons)
    wait_voters(daemons, 4)
    daemons[0].stop()
    wait_states(daemons[3], n0="left")
    daemons[0].start()
    assert wait_agreement(daemons) == daemons[0].records("timescale")[0]
    assert daemons[3].query("now")["timescale_id"] == first["timescale_id"]


def test_root_lets_a_minority_go_on_and_it_gives_way_when_the_majority_is_back(network, fleet):
    hosts = [network.host() for _ in range(5)]
    switch = network.switch(hosts)
    daemons = fleet.on_hosts(hosts, "--port", "udp:eth0", "--holdover", "1s")
    first, minority = wait_agreement(daemons), daemons[3:]
    wait_voters(daemons, 5)
    assert "n0 is the reference" in minority[0].sonde("force-quorum", status=1).stderr

    switch.ip("link add br1 type bridge", "link set br1 up", "link set p3 master br1",
              "link set p4 master br1")
    for daemon in minority:
        daemon.wait_state("no_time")
        wait_for("the loss of the reference", lambda: daemon.telemetry()["leader"] is None)
    refused = run("setpriv", "--reuid=65534", BUILD / "sonde", "force-quorum", "--dir", minority[1].dir,
                  status=1)
    assert "only root" in refused.stderr
    minority[1].sonde("force-quorum")
    forced = wait_agreement(minority, unlike=first["timescale_id"])
    assert forced["reference"] == "n4"
    check_continues(fleet, first, forced)

    switch.ip("link set p3 master br0", "link set p4 master br0")
    assert wait_agreement(daemons)["timescale_id"] == first["timescale_id"]
    assert minority[0].records("timescale")[-1]["previous_id"] == forced["timescale_id"]
    wait_voters(daemons, 5)


def test_of_two_fleets_that_meet_the_younger_steps_and_says_so(fleet):
    places = loopback_places(3)
    old = add(fleet, "n2", places, ["n2"]).start()
    first = wait_agreement([old])
    wait_for("some history", lambda: old.telemetry()["uptime_ns"] > 2 * 10**9)
    config = fleet.folder / "config.json"
    config.write_text(json.dumps({"nodes": [f"{name}={places[name]}" for name in ("n0", "n1")]}))
    young = [fleet.add(name, "--config", config).start() for name in ("n0", "n1")]
    second = wait_agreement(young)

    config.write_text(json.dumps({"nodes": [f"{name}={place}" for name, place in places.items()]}))
    young[1].signal(signal.SIGHUP)
    assert wait_agreement([old, *young])["timescale_id"] == first["timescale_id"]
    for daemon in young:
        record = daemon.wait_records("timescale", previous_id=second["timescale_id"])[0]
        raw_ns = daemon.clock.raw_ns(record["t_ns"])
        assert abs(fleet.cluster_ns(first, raw_ns) - fleet.cluster_ns(second, raw_ns)
                   - record["step_ns"]) < 10**6 < abs(record["step_ns"])
        wait_for("the log line", lambda: "cluster time steps by" in daemon.log())


def test_a_host_comes_back_under_another_address_and_a_double_is_kept_out(fleet):
    places = loopback_places(5)
    daemons = [add(fleet, name, places, ["n0", "n1", "n2"]).start() for name in ("n0", "n1", "n2")]
    first = wait_agreement(daemons)
    daemons[2].kill()
    daemons[2].arguments[3] = daemons[2].arguments[3].replace(places["n2"], places["n3"])
    daemons[2].start()
    assert wait_agreement(daemons)["timescale_id"] == first["timescale_id"]
    wait_for("an answer", lambda: daemons[1].query("health_check", node="n2")["status"] == "ok")

    double = fleet.add("double", "--name", "n2", "--nodes", f"n0={places['n0']},n2={places['n4']}",
                       "--reference", "n0").start()
    wait_for("a complaint", lambda: "two daemons call themselves n2" in daemons[0].log())
    assert wait_agreement(daemons)["timescale_id"] == first["timescale_id"]
    assert double.query("now")["state"] == "no_time"


def test_a_relay_that_dies_costs_its_nodes_no_time(fleet):
    daemons = fleet.on_loopback(7, "--voters", "3")
    first = wait_agreement(daemons)

    def relay_of(daemon):
        return daemon.telemetry()["quorum"]["relay"]

    def relayed():
        others = (None, first["reference"])
        return next(((each, name) for each in daemons if (name := relay_of(each)) not in others), None)

    wait_voters(daemons, 3)
    node, relay = wait_for("a relay", relayed)
    with reading(node) as readings:
        fleet.daemons[relay].kill()
        wait_states(node, **{relay: "silent"})
        wait_agreement([daemon for daemon in daemons if daemon.name != relay])
    assert relay_of(node) != relay and node.query("members")["states"][node.name] == "active"
    check_never_lost(fleet, first, readings)


def test_the_last_two_restart_by_their_stored_roster_unless_it_is_damaged(fleet):
    daemons = fleet.on_loopback(5)
    wait_agreement(daemons)
    wait_voters(daemons, 5)
    stop_together(daemons[2:])
    first, last_two = wait_agreement(daemons[:2]), daemons[:2]
    for daemon in last_two:
        wait_for("the roster", lambda: [voter["name"] for voter in json.loads(
            (daemon.dir / "roster.json").read_text())["electorate"]["voters"]] == ["n0", "n1"])
    for daemon in last_two:
        daemon.kill()
    os.truncate(daemons[1].dir / "roster.json", 40)
    assert wait_agreement([daemon.start() for daemon in last_two])["timescale_id"] == first["timescale_id"]
    assert "roster.json is damaged" in daemons[1].log()
    wait_states(daemons[1], n2="left", n3="left", n4="left")
