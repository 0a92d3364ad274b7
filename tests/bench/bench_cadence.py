# SPDX-License-Identifier: BSD-3-Clause
"""How well a poll core keeps its schedule: with many edges, and to the nanosecond.

A memif link joins only two daemons, and so has one edge. Therefore one program runs two of sonded's
poll cores with their reducers, each on a CPU of its own, and no control core. A real daemon is also
probed by sonde-pktgen, as by 32 peers.

Lateness is from when a Pt1 is due until its transmit stamp. The peer is a loop that only reads the
clock, on the same CPU, while another spins on the other. Each run lasts a second, the two take turns,
and figures are the medians of five.
"""

import json
import os
import statistics

from bench import Figure
from lab.daemon import Fleet
from lab.pktgen import memif_reflector, report
from lab.programs import BUILD, run

RUNS = 5
EDGES = 32
CPUS = sorted(os.sched_getaffinity(0))[:2]


def poll_cores(edges, apart_ns):
    return json.loads(run(BUILD / "tests/bench/packets/time_cadence", edges, apart_ns, *CPUS).stdout)


def share_that_a_daemon_answers():
    with Fleet() as fleet:
        daemon, aim = memif_reflector(fleet, "--cores", CPUS[1])
        daemon.query("health_check")
        probed = report(*aim, "--peers", EDGES, "--rate", 3_000_000, "--duration", "1s", "--core", CPUS[0])
        return probed["completed"] / (probed["elapsed_ns"] / 1000)


def measure():
    yield Figure(f"{EDGES} edges, one exchange a microsecond: completed", 100 * statistics.median(
        poll_cores(EDGES, 1000)["completed_ratio"] for _ in range(RUNS)), "%", at_least=95)
    yield Figure("the same from sonde-pktgen to a daemon", 100 * statistics.median(
        share_that_a_daemon_answers() for _ in range(RUNS)), "%", at_least=95)
    pairs = [(poll_cores(1, 10_000), poll_cores(0, 10_000)) for _ in range(RUNS)]
    for percent, limit_ns in ((50, None), (98, None), (99, 1000)):
        key = f"late_p{percent}_ns"
        yield Figure(f"lateness at 10 us, percentile {percent}: the bare loop",
                     statistics.median(bare[key] for _, bare in pairs), "ns")
        yield Figure(f"lateness at 10 us, percentile {percent}: Pt1, beyond the bare loop",
                     statistics.median(ours[key] - bare[key] for ours, bare in pairs), "ns",
                     at_most=limit_ns)
