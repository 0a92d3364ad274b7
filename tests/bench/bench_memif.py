# SPDX-License-Identifier: BSD-3-Clause
"""Two daemons over memif, each spinning on a core of its own, with falsified clocks.

Speed: at each cadence, the exchanges that the journal counts as completed, out of the span of
its windows over the cadence. Accuracy: at the default cadence, each 1 s window's offset against the
truth, which must also lie within the window's interval. The first window of a run is left out, as
it begins before the link is up. Runs differ with the placement of the CPUs, so speed is the median
of several, and accuracy pools them.
"""

import statistics
import time

from bench import Figure
from lab.daemon import Fleet, rms
from lab.programs import wait_for

SPEED_RUNS, ACCURACY_RUNS = 5, 3


def windows(count, *arguments):
    """Edge records from a new pair of daemons, each with its error."""
    with Fleet() as fleet:
        daemons = fleet.on_memif("--window", "1s", *arguments)

        def records():
            found = [record for daemon in daemons for record in daemon.records("edge")]
            return len(found) > count and found[1:count + 1]

        time.sleep(count + 1)  # they have no CPU to spare for an observer
        return [(record, fleet.error_ns(record)) for record in wait_for("windows", records, interval=0.5)]


def completed_share(cadence_ns):
    records = [record for record, _ in windows(3, "--cadence", f"{cadence_ns}ns")]
    span_ns = records[-1]["end_ns"] - records[0]["start_ns"]
    return sum(record["completed"] for record in records) / (span_ns / cadence_ns)


def measure():
    for cadence_ns, limit in ((700, 95), (500, None)):
        shares = [completed_share(cadence_ns) for _ in range(SPEED_RUNS)]
        yield Figure(f"memif: exchanges completed at a {cadence_ns} ns cadence",
                     100 * statistics.median(shares), "%", at_least=limit)
    scored = [window for _ in range(ACCURACY_RUNS) for window in windows(6)]
    yield Figure("memif: RMS offset error", rms([error for _, error in scored]), "ns", at_most=75)
    yield Figure("memif: median half-width of the interval", statistics.median(
        (record["offset_hi_ns"] - record["offset_lo_ns"]) / 2 for record, _ in scored), "ns")
    yield Figure("memif: median round trip",
                 statistics.median(record["rtt_ns"]["p50"] for record, _ in scored), "ns")
