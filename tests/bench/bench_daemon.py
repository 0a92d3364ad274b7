# SPDX-License-Identifier: BSD-3-Clause
"""Starting, stopping and the memory of two daemons over memif.

The first estimate is timed from the launch of the second process, with the first running, until
that second node is in sync. The slowest of five runs counts.
"""

import time
from pathlib import Path

from bench import Figure
from lab.daemon import Fleet


def start_and_stop(late):
    with Fleet() as fleet:
        daemons = fleet.on_memif(start=False)
        daemons[not late].start().query("health_check")
        start = time.monotonic()
        daemons[late].start()
        daemons[1].wait_state()
        first_s, stops_s = time.monotonic() - start, []
        for daemon in daemons:
            start = time.monotonic()
            daemon.stop()
            stops_s.append(time.monotonic() - start)
        return first_s, max(stops_s)


def resident_mb(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def memory(cadence):
    with Fleet() as fleet:
        prober, _ = fleet.on_memif("--cadence", cadence, "--window", "250ms")
        prober.wait_records("edge", 16)
        early = resident_mb(prober)
        prober.wait_records("edge", 48)
        return early, resident_mb(prober)


def measure():
    firsts, stops = zip(*(start_and_stop(late=run % 2) for run in range(5)))
    yield Figure("first estimate", max(firsts), "s", at_most=1)
    yield Figure("stop after SIGTERM", 1000 * max(stops), "ms", at_most=200)
    slow, fast = memory("800us"), memory("1us")
    yield Figure("resident memory at 800 us", slow[1], "MB")
    yield Figure("resident memory at 1 us", fast[1], "MB")
    yield Figure("growth at 1 us over 32 windows", fast[1] - fast[0], "MB", at_most=0.5)
