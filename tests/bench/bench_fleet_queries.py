# SPDX-License-Identifier: BSD-3-Clause
"""Whole commands that ask about a fleet which is not all up.

With a reference, two real daemons stand among members of 8 rails that one program plays, with
made-up statuses and one lossy port. The commands go to the daemon that is not the reference.
Without one, three real daemons come last in a list of members that are not there.
"""

import json
import statistics
import time

from bench import Figure
from bench.crowd import crowded_fleet
from lab.daemon import Fleet
from lab.diagnosis import network_faults, places
from lab.network import Network
from lab.programs import wait_for

NEEDS_ROOT = True
RUNS = 7


def timed(daemon, *words):
    """The median time in ms, and the last output."""
    times = []
    for _ in range(RUNS):
        start = time.monotonic()
        output = daemon.sonde(*words, status=None).stdout
        times.append(1000 * (time.monotonic() - start))
    return statistics.median(times), output


def with_a_reference(expected, active, limit_ms):
    name = f"{expected} members, {expected - active} absent"
    with crowded_fleet(expected, active) as (_, relay):
        wait_for("every status", lambda: not relay.query("diagnose")["partial"], 60, 1)
        took_ms, output = timed(relay, "fleet")
        assert f"{active - 3} healthy" in output and "no reference" not in output, output
        yield Figure(f"{name}: sonde fleet", took_ms, "ms", at_most=limit_ms)
        took_ms, output = timed(relay, "fleet", "--json")
        assert sum(len(host["ports"]) == 8 for host in json.loads(output)["hosts"]) == active - 2
        yield Figure(f"{name}: sonde fleet --json", took_ms, "ms", at_most=limit_ms)
        took_ms, output = timed(relay, "diagnose", "--json")
        reply = json.loads(output)
        assert reply["reference"] == "r0" and not reply["partial"], reply
        found = places(network_faults(reply["faults"]), ("kind", "node", "port"))
        assert found == [("lossy", "r100", "verbs:mlx5_3:1")], reply
        yield Figure(f"{name}: sonde diagnose, {reply['edges']} edges", took_ms, "ms", at_most=limit_ms)


def without_a_reference(absent):
    with Network() as network, Fleet() as fleet:
        host = network.host()
        nodes = f"m[1-{absent}]=127.0.0.2,n[0-2]=127.0.0.1"
        asker, *others = (fleet.add(f"n{index}", "--nodes", nodes, "--control-port", 7000,
                                    host=host).start() for index in range(3))
        for other in others:
            wait_for("an answer", lambda: other.query("health_check", node="n0")["status"] == "ok")
        for command in ("fleet", "diagnose"):
            took_ms, output = timed(asker, command)
            assert "partial" in output and (command == "diagnose" or "n[0-2]" in output), output
            yield Figure(f"no reference, {absent} absent: sonde {command}", took_ms, "ms", at_most=1000)


def measure():
    yield from with_a_reference(4096, 2048, 1000)
    yield from without_a_reference(2000)
    yield from without_a_reference(10000)
    yield from with_a_reference(16384, 16384, None)
