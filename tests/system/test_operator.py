# SPDX-License-Identifier: BSD-3-Clause
"""Removing hosts, and what a node says when it cannot take part."""

import json
import os
import sys

import pytest

from lab.daemon import free_ports
from lab.programs import BUILD, ROOT, run, sonde, wait_for
from lab.resolver import Resolver

sys.path.insert(0, str(ROOT / "lib/client/python"))
import sonde as client_package  # noqa: E402


def listing(places, names):
    return ",".join(f"{name}=127.0.0.1:{places[name]}" for name in names)


def states(daemon):
    return daemon.query("members")["states"]


def voters(daemon):
    electorate = json.loads((daemon.dir / "roster.json").read_text())["electorate"]
    return {voter["name"] for voter in electorate["voters"]}


def test_a_crashed_host_is_forgotten_and_its_records_are_still_gathered(fleet):
    places = dict(zip("abcde", free_ports(5)))
    a, b, c, d = (fleet.add(name, "--nodes", listing(places, "abcde" if name == "d" else "abce"),
                            "--window", "500ms") for name in "abcd")
    for daemon in [daemon.start() for daemon in (a, b, c)]:
        daemon.wait_state(reference="a")
    d.start().wait_records("clock", 3, status="ok")
    assert b.query("forget", nodes="d")["code"] == "active"
    assert b.query("forget", nodes="z")["code"] == "unknown_node"
    assert b.query("forget")["code"] == "bad_request"
    assert b.query("forget_members", nodes="d", node="a")["code"] == "forbidden"
    c.stop()
    d.kill()
    wait_for("silence", lambda: states(b)["d"] == "silent")

    clocks = {clock["node"]: clock["status"] for clock in a.telemetry()["clocks"]}
    assert (clocks["c"], clocks["d"], clocks["e"]) == ("left", "silent", "absent")
    assert {"1 left: c", "1 absent: e"} <= set(b.sonde("status").stdout.splitlines())

    assert "source still lists c" in b.sonde("forget", "d", "c", status=1).stderr
    if os.geteuid() == 0:
        refused = run("setpriv", "--reuid=65534", BUILD / "sonde", "forget", "d", "--dir", b.dir, status=1)
        assert "only root" in refused.stderr
    assert states(a)["d"] == "silent"
    with client_package.Client(b.dir) as client:
        assert client.forget(["d"]) == ["d"]
    wait_for("the roster", lambda: "d" not in states(a) and "d" not in states(b))
    wait_for("the end of its vote", lambda: voters(a) == {"a", "b"}, 20)

    gathered = b.sonde("journal", "--since", "1m", status=1)
    records = [json.loads(line) for line in gathered.stdout.splitlines()]
    assert {each["cause"] for each in records if each["type"] == "gap" and each["node"] == "d"} == {"left"}
    assert "d lacks" in gathered.stderr and "did not answer" not in gathered.stderr
    d.start()
    wait_for("its return", lambda: states(a).get("d") == "active")


def test_too_few_for_a_quorum_say_so_and_a_second_daemon_says_why_it_is_kept_out(fleet):
    places = dict(zip("abcdez", free_ports(6)))
    a, b = (fleet.add(name, "--nodes", listing(places, "abcde")).start() for name in "ab")
    words = "hears 2 of 5 expected members"
    wait_for("the log", lambda: words in b.log())
    for said in (b.log(), b.sonde("status").stdout, b.sonde("now", status=1).stderr,
                 b.sonde("wait", "--timeout", "10ms", status=1).stderr, b.sonde("fleet").stdout):
        assert said.count(words) == 1 and "force-quorum" in said
    a.sonde("force-quorum")
    assert "explanation" not in b.wait_state()

    second = fleet.add("second", "--name", "b", "--nodes", listing({**places, "b": places["z"]}, "abcde"))
    words = f"the daemon at 127.0.0.1 port {places['b']} already calls itself b"
    second.start()
    wait_for("the log", lambda: words in second.log())
    assert words in second.sonde("status").stdout and "kept out, since" not in b.log()


def test_a_source_that_fails_is_named_wherever_the_operator_looks(fleet):
    daemon = fleet.add("a", "--discover", f"file:{fleet.folder}/mistyped", "--control-port", free_ports(1)[0])
    assert daemon.start().query("members")["members"] == ["a"]
    for said in (daemon.sonde("status").stdout, daemon.sonde("fleet").stdout,
                 daemon.sonde("diagnose", status=None).stdout,
                 daemon.sonde("wait", "--timeout", "10ms", status=1).stderr):
        assert "--discover has given no list" in said and "mistyped" in said


def test_a_client_outlasts_a_restart_and_its_subscription_says_that_it_has_ended(fleet):
    daemon, = fleet.on_loopback(1)
    daemon.wait_state()
    with client_package.Client(daemon.dir) as client:
        changes = client.subscribe_fleet()
        daemon.stop()
        daemon.start().wait_state()
        with pytest.raises(client_package.Unreachable):
            list(changes)
        assert client.members() == {"n0": "active"}


def test_status_says_that_a_key_is_refused(fleet):
    a, b = fleet.on_loopback(2)
    b.wait_state()
    b.arguments[1] = fleet.folder / "other"
    sonde("keygen", b.arguments[1])
    b.kill()
    b.start()
    for daemon, other in ((a, b), (b, a)):
        wait_for("the log", lambda: "refuses our key" in daemon.log())
        said = daemon.sonde("status").stdout
        assert f"node {other.name} refuses our key" in said and ": does not answer" not in said


@pytest.mark.parametrize("address, has_default_route", [("10.77.0.1", False), ("127.0.1.1", True)])
def test_auto_takes_the_port_of_this_nodes_name_or_else_the_default_route(fleet, network, address,
                                                                          has_default_route):
    host, far = network.pair()
    if has_default_route:
        host.ip(f"route add default via {far.address}")
    with Resolver([host], {"n7": address}) as resolver:
        daemon = resolver.serve(fleet.add("n7", "--nodes", "n7", host=host)).start()
        wait_for("the port", lambda: [port["port"] for port in daemon.telemetry()["ports"]] == ["udp:eth0"])
    assert "no interface that holds" not in daemon.log()
