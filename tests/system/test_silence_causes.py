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
    assert "node n1 does not answer" in ranked(a, "n1")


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
    b.signal(signal.SIGSTOP)
    with Line(a) as checking, Line(a) as ranking, Line(a) as other:
        checking.send("check", watch_ms=20000)
        ranking.send("fleet", timeout_ms=5000)
        other.ask("health_check")
        a.stop()
        assert checking.read()["code"] == ranking.read()["code"] == "stopping"
    b.signal(signal.SIGCONT)
