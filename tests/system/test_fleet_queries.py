# SPDX-License-Identifier: BSD-3-Clause
"""Questions about a fleet that is not all up, and subscriptions to its changes."""

import json
import signal
import sys

from lab.daemon import free_ports
from lab.diagnosis import network_faults, places
from lab.programs import ROOT, wait_for
from lab.scheduling import A3_HOST, Line

sys.path.insert(0, str(ROOT / "lib/client/python"))
import sonde as client_package  # noqa: E402

QUIET = ("--cadence", "20ms", "--window", "250ms", "--slow-rtt", "1s")


def states(daemon, **fields):
    return {host["node"]: (host["state"], host["health"])
            for host in daemon.query("fleet", **fields)["hosts"]}


def faults(reply):
    return places(network_faults(reply["faults"]), ("kind", "node"))


def wait_healthy(daemon, names):
    def all_healthy():
        reply = daemon.query("fleet", nodes=names)
        return reply["reference"] and {host["health"] for host in reply["hosts"]} == {"healthy"}

    wait_for("a healthy fleet", all_healthy, interval=0.1)


class Feed(Line):
    """A subscription to the fleet, which keeps all that it has read."""

    def __init__(self, daemon, **fields):
        super().__init__(daemon)
        self.changes = []
        assert self.ask("subscribe", fleet=True, **fields) == {"status": "success"}

    def found(self, **fields):
        return [change for change in self.changes if fields.items() <= change.items()]

    def wait(self, **fields):
        while not self.found(**fields):
            self.changes.append(self.read())
            print(self.changes[-1])
        return self.found(**fields)[0]


def test_hosts_that_left_or_never_joined_do_not_bury_the_one_that_died(fleet):
    daemons = fleet.on_loopback(7, *QUIET, start=False)
    reference, asker, _, dying, leaving = (daemon.start() for daemon in daemons[:5])
    wait_healthy(asker, "n[0-4]")
    wait_for("a copy of a clock record", lambda: any(
        '"node":"n4"' in (daemon.dir / "clocks.jsonl").read_text() for daemon in daemons[:4]))
    leaving.stop()
    wait_for("its leaving", lambda: asker.query("members")["states"]["n4"] == "left")

    checked = asker.query("check", watch_ms=0)
    assert [(finding["severity"], finding["code"]) for finding in checked["findings"]
            if finding["node"] is None] == [("warning", "absent"), ("note", "left")]
    assert not any(host["state"] == "unreachable" for host in checked["hosts"])
    assert not asker.query("check", watch_ms=0, nodes="n[1,4]")["healthy"]
    gathered = asker.sonde("journal", "--types", "clock")
    assert {json.loads(line)["node"] for line in gathered.stdout.splitlines()} == {
        "n0", "n1", "n2", "n3", "n4"}
    assert "does not answer" not in gathered.stderr

    dying.kill()
    wait_for("the fault", lambda: faults(asker.query("diagnose")) == [("stalled", "n3")], interval=0.2)
    for daemon in (asker, reference):
        reply = daemon.query("diagnose")
        assert (reply["reference"], reply["partial"]) == (asker.query("now")["reference"], False)
        assert {"1 host has left: n4", "2 expected hosts have never joined: n[5-6]"} <= set(reply["notes"])
        assert not [edge for edge in reply["unexplained"] if "n4" in (edge["src"], edge["dst"])]
    with client_package.Client(asker.dir) as client:
        assert faults(client.diagnose("n[0-2]")) == []
        wanted = {"n0": "active", "n1": "active", "n2": "active", "n3": "silent", "n4": "left",
                  "n5": "absent", "n6": "absent"}
        wait_for("the roster", lambda: client.members() == wanted)
        assert {host["node"]: host["state"] for host in client.fleet()} == wanted
    wait_for("the open fault", lambda: asker.query("faults").get("faults"))
    table = asker.sonde("fleet").stdout
    assert "note: open faults: 1;" in table
    assert [line.split()[:4] for line in table.splitlines()[4:6]] == [
        ["n3", "1", "silent", "unreachable"], ["n4", "1", "left", "unreachable"]]
    assert table.endswith("1 silent, 1 left, 2 absent.\n")


def test_the_reference_answers_for_a_host_with_its_age_and_then_admits_that_it_has_no_news(fleet):
    _, asker, third = fleet.on_loopback(3, *QUIET, "--topology", A3_HOST)
    wait_healthy(asker, None)
    third.query("allocate", gpus=[0], channels=5)

    def entry():
        return asker.query("fleet", nodes="n2")["hosts"][0]

    wait_for("the lease", lambda: entry()["free_channels"] == 27)
    third.signal(signal.SIGSTOP)
    aged = wait_for("an old status", lambda: ((host := entry())["age_ms"] or 0) > 1200 and host)
    assert aged["ports"][0]["health_age_ms"] >= aged["age_ms"]
    wait_for("no news", lambda: states(asker)["n2"] == ("active", "unknown"))
    reply = asker.query("diagnose")
    assert reply["partial"] != (("stalled", "n2") in faults(reply)), reply


def test_while_the_reference_is_replaced_no_other_host_is_called_dead(fleet):
    daemons = fleet.on_loopback(3, *QUIET)
    wait_healthy(daemons[2], None)
    frozen = fleet.daemons[daemons[2].query("now")["reference"]]
    other, asker = (daemon for daemon in daemons if daemon is not frozen)
    frozen.signal(signal.SIGSTOP)
    reply = asker.query("fleet", timeout_ms=2000)
    assert reply["reference"] != frozen.name
    assert [host["gpus"] is not None for host in reply["hosts"]] == [True, True, False]

    def replaced():
        assert states(other)[asker.name][0] == "active"
        diagnosis = asker.query("diagnose")
        assert faults(diagnosis) in ([], [("stalled", frozen.name)]), diagnosis
        return diagnosis["reference"] and faults(diagnosis)

    wait_for("the new reference's verdict", replaced)


def test_without_a_reference_ten_thousand_absent_members_delay_no_answer(fleet):
    *own, closed = free_ports(4)
    nodes = ",".join([f"m[0-39]-[1-250]=127.1.[0-39].[1-250]:{closed}",
                      *(f"n{index}=127.0.0.1:{port}" for index, port in enumerate(own))])
    asker, *others = (fleet.add(f"n{index}", "--nodes", nodes, *QUIET).start() for index in range(3))
    for other in others:
        wait_for("an answer", lambda: other.query("health_check", node="n0")["status"] == "ok")

    reply = json.loads(asker.sonde("fleet", "--json", "--timeout", "20s").stdout)
    assert (reply["reference"], reply["partial"], len(reply["hosts"])) == (None, True, 10003)
    assert {host["node"] for host in reply["hosts"] if host["state"] == "active"} == {"n0", "n1", "n2"}
    last, = (host for host in reply["hosts"] if host["node"] == "m39-250")
    assert (last["state"], last["health"]) == ("unknown", "unknown")
    table = asker.sonde("fleet").stdout
    assert len(table.splitlines()) < 12 and "partial" in table
    reply = asker.query("diagnose")
    assert reply["partial"] and faults(reply) == [] and "never joined" in reply["notes"][-1]
    checked = asker.query("check", watch_ms=0)
    assert not checked["healthy"]
    assert [finding["code"] for finding in checked["findings"] if finding["node"] is None] == [
        "not_asked", "absent"]


def test_a_list_of_many_single_names_arrives_whole_or_is_refused(fleet):
    own, closed = free_ports(2)
    daemon = fleet.add("n0", "--nodes", f"n0=127.0.0.1:{own},gpu[000-199]=127.1.0.[1-200]:{closed}").start()
    assert daemon.query("force_quorum")["status"] == "success"
    names = [f"gpu{number:03}" for number in range(200)]
    listed = ",".join(names)

    hosts = json.loads(daemon.sonde("fleet", "--json", "--nodes", listed).stdout)["hosts"]
    assert sorted(host["node"] for host in hosts) == names
    for *command, option in (["incidents", "--nodes"], ["diagnose", "--nodes"], ["check", "--nodes"],
                             ["matrix", "--nodes"], ["forget", "--"]):
        done = daemon.sonde(*command, option, listed + ",stranger", status=None)
        assert "stranger" in done.stdout + done.stderr, command
    assert "as ranges" in daemon.sonde("fleet", "--nodes", ",".join(names * 50), status=2).stderr


def test_a_subscriber_hears_each_change_once_across_a_failover(fleet):
    daemons = fleet.on_loopback(5, *QUIET)
    wait_healthy(daemons[4], None)
    reference = fleet.daemons[daemons[4].query("now")["reference"]]
    _, leaving, dying, listener = (daemon for daemon in daemons if daemon is not reference)
    with Feed(listener) as feed, Line(listener) as own:
        assert own.ask("subscribe", types=["health", "timescale"])["status"] == "success"
        dying.kill()
        feed.wait(type="member", node=dying.name, state="silent", previous="active")
        feed.wait(type="health", node=dying.name, health="unreachable", previous="healthy")
        feed.wait(type="fault", event="opened", kind="stalled", node=dying.name)
        with client_package.Client(listener.dir) as client:
            late = next(change for change in client.subscribe_fleet("fault")
                        if change.get("kind") == "stalled")
        assert (late["node"], late["initial"]) == (dying.name, True)

        feed.changes = [change for change in feed.changes if change["type"] != "gap"]
        reference.stop()
        feed.wait(type="member", node=reference.name, state="left")
        assert feed.wait(type="timescale")["reference"] != reference.name
        feed.wait(type="gap", event="began")
        feed.wait(type="gap", event="ended")
        assert len(feed.found(type="fault", kind="stalled")) == 1
        assert len(feed.found(type="health", node=dying.name)) == 1
        assert own.read()["node"] == listener.name
        dying.start()
        feed.wait(type="fault", event="cleared", kind="stalled", node=dying.name)
        feed.wait(type="health", node=dying.name, health="healthy")
        assert not feed.found(type="member", node=leaving.name)


def test_wrong_subscriptions_to_the_fleet_are_refused(fleet):
    daemons = fleet.on_loopback(2, *QUIET)
    wait_healthy(daemons[1], None)
    assert '"fleet": true' in daemons[1].query("subscribe", types=["fault"])["error"]
    assert daemons[1].query("subscribe", fleet=True, types=["edge"])["code"] == "bad_request"
    assert daemons[1].query("troubles", node="n0")["code"] == "forbidden"
