# SPDX-License-Identifier: BSD-3-Clause
"""The default cadence, and what a core says when it cannot keep its own."""

from lab.fabrics import Rails
from lab.programs import wait_for

MS_NS = 10**6


def wait_cadences(daemon, *wanted_ns):
    def cadences():
        return sorted(edge.get("cadence_ns", 0) for edge in daemon.telemetry()["edges"]
                      if edge["role"] == "probes")

    wait_for(f"cadences {wanted_ns} on {daemon.name}", lambda: cadences() == list(wanted_ns), interval=0.2)


def test_edges_keep_to_the_budgets_of_both_ends_unless_a_cadence_is_given(network, fleet):
    rails = Rails(network, hosts=3, rails=2)
    daemons = fleet.on_hosts(rails.hosts, *rails.ports, "--graph", "star", start=False)
    for daemon in daemons[1:]:
        daemon.arguments += ["--cadence", "0"]
    daemons[2].arguments += ["--probe-budget", "40"]
    for daemon in daemons:
        daemon.start()
    # Four edges of 240 exchanges a second at the centre, and two of 40 at n2.
    wait_cadences(daemons[0], *2 * [16_666_666], *2 * [50 * MS_NS])
    daemons[0].stop()
    daemons[0].arguments += ["--cadence", "5ms"]
    wait_cadences(daemons[0].start(), *4 * [5 * MS_NS])


def test_a_core_that_misses_its_cadence_says_so(fleet):
    daemons = fleet.on_loopback(2, "--cadence", "1us")

    def slow_records():
        return [record for daemon in daemons for record in daemon.records("core") if record["cadence_ns"]]

    record = wait_for("a slow core", slow_records, interval=0.2)[0]
    prober = fleet.daemons[record["node"]]
    assert not prober.telemetry()["cores"][0]["keeping_up"]
    assert not record["keeping_up"] and record["cadence_ns"] == 1000 and record["achieved_cadence_ns"] > 1250
    wait_for("its status", lambda: "does not keep up: its cadence is" in prober.sonde("status").stdout)
