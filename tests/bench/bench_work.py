# SPDX-License-Identifier: BSD-3-Clause
"""Instructions and cache misses for each packet that one end of an edge takes and sends.

callgrind counts them over memif, with full bursts. The counts do not depend on the machine's load, and
need no hardware counters. The caches are simulated ones of 32 and 512 KiB, in which a prefetch does
nothing, and both ends share them. The end that probes also reduces its exchanges.
"""

import json
import tempfile
from pathlib import Path

from bench import Figure
from lab.programs import BUILD, run

EXCHANGES = 30_000


def count(end, edges):
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile")
        done = run("valgrind", "--tool=callgrind", "--fair-sched=yes", "--collect-atstart=no",
                   f"--toggle-collect={end}_turn*", "--cache-sim=yes", "--D1=32768,8,64",
                   "--LL=524288,8,64", f"--callgrind-out-file={profile}",
                   BUILD / "tests/bench/packets/count_work", edges, EXCHANGES)
        header = dict(line.split(":", 1) for line in profile.read_text().splitlines()
                      if line.startswith(("events:", "totals:")))
    packets = 3 * json.loads(done.stdout)["completed"]
    return {event: int(total) / packets
            for event, total in zip(header["events"].split(), header["totals"].split())}


def measure():
    for end, edges in (("reflecting", 1), ("reflecting", 32), ("reflecting", 1024), ("probing", 1),
                       ("probing", 32)):
        events = count(end, edges)
        name = f"{end}, {edges} edge{'s' * (edges > 1)}"
        yield Figure(f"{name}: instructions", events["Ir"])
        yield Figure(f"{name}: first-level misses", events["D1mr"] + events["D1mw"])
        yield Figure(f"{name}: second-level misses", events["DLmr"] + events["DLmw"])
