# SPDX-License-Identifier: BSD-3-Clause
"""A node that runs but cannot be asked is reported with the cause, for as long as that holds."""

import json
import signal

from lab.daemon import free_ports
from lab.programs import sonde, wait_for
from lab.scheduling import Line


def ask(daemon, node):
    return daemon.query("health_check", node=node)


def cause(daemon, node):
    reply = ask(daemon, node)
    assert (reply["code"], reply.get("cause_known")) == ("unreachable", True), reply
    return reply["error"]


def ranked(daemon, node):
    return json.dumps(daemon.query("fleet", nodes=node, timeout_ms=700))


def test_another_key_is_the_cause_until_that_daemon_stops(fleet):
    a, b = fleet.on_loopback(2, start=False)
    sonde("keygen", fleet.folder / "other")
    b.arguments[b.arguments.index(fleet.key)] = fleet.folder / "other"
    for daemon in (a.start(), b.start()):
        daemon.connect().close()
    wait_for("the cause on n1", lambda: "n0 refuses our key" in ranked(b, "n0"))
    assert "same key file" in cause(a, "n1")
    b.stop()
    wait_for("no cause", lambda: not a.telemetry()["complaints"])
    assert "key" not in ranked(a, "n1")


def test_a_host_that_another_key_keeps_out_is_a_fault_and_not_merely_absent(fleet):
    daemons = fleet.on_loopback(3, start=False)
    sonde("keygen", fleet.folder / "other")
    daemons[2].arguments[daemons[2].arguments.index(fleet.key)] = fleet.folder / "other"
    for daemon in daemons[:2]:
        daemon.start()
    daemons[1].wait_state()
    daemons[2].start()
    fault, = wait_for("the fault", lambda: [
        fault for fault in daemons[1].query("diagnose")["faults"] if fault["node"] == "n2"], interval=0.2)
    assert fault["kind"] == "unreachable" and "same key file" in fault["evidence"]
    assert "same key file" in ranked(daemons[1], "n2")


def test_a_holder_of_the_key_is_answered_by_a_node_that_does_not_list_it(fleet):
    first, second = (f"127.0.0.1:{port}" for port in free_ports(2))
    a = fleet.add("n0", "--nodes", f"n0={first}").start()
    a.connect().close()
    b = fleet.add("n1", "--nodes", f"n0={first},n1={second}").start()
    wait_for("an answer", lambda: ask(b, "n0")["status"] == "ok")
    assert not a.telemetry()["complaints"] and not b.telemetry()["complaints"]


def test_a_daemon_with_another_name_does_not_answer_for_the_member(fleet):
    first, second = (f"127.0.0.1:{port}" for port in free_ports(2))
    a = fleet.add("n0", "--nodes", f"n0={first},n1={second}").start()
    b = fleet.add("other", "--nodes", f"other={second}").start()
    b.connect().close()
    assert "calls itself other" in cause(a, "n1")
    for command in (["check", "--fleet", "--watch", "10ms"], ["query", '{"type": "fleet"}'],
                    ["matrix"], ["status"]):
        done = a.sonde(*command, status=None)
        assert "calls itself other" in " ".join((done.stdout + done.stderr).split()), command
    fault, = json.loads(a.sonde("matrix", "--json", status=1).stdout)["faults"]
    assert "calls itself other" in fault["evidence"] and "stopped" not in fault["evidence"]
    b.stop()
    wait_for("no complaint", lambda: not a.telemetry()["complaints"])


def test_a_daemon_that_stops_blames_nobody_for_the_answers_that_it_lacks(fleet):
    a, b = fleet.on_loopback(2)
    b.wait_state()
    a.signal(signal.SIGSTOP)
    with Line(b) as checking, Line(b) as ranking, Line(b) as other:
        checking.send("check", watch_ms=20000)
        ranking.send("fleet", timeout_ms=50000)
        other.ask("health_check")
        b.stop()
        assert checking.read()["code"] == ranking.read()["code"] == "stopping"
    a.signal(signal.SIGCONT)
