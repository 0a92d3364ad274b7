# SPDX-License-Identifier: BSD-3-Clause
"""The network solve, on one core.

The graph is the default one, ten edges at a node. Edges are made-up offsets up to 250 ms old, each
asymmetric by up to 100 ns, and one in twenty lopsided by 6 us. A solve covers offsets, drifts and
both their intervals. "Cold" is a new solver; "warm" is the next solve, 250 ms later. Each figure is
the median of five. A solve that leaves a node out, or the truth outside an interval, fails the run.
"""

import math
from statistics import median

from bench import Figure
from lab.programs import BUILD, run


def solves(nodes, false_edges=0):
    """The milliseconds of cold and of warm solves, and their RMS error."""
    lines = run(BUILD / "tests/bench/record/time_solver", nodes, false_edges).stdout.splitlines()
    rows = [line.split() for line in lines]
    errors = [float(error) for _, _, error in rows]
    assert not any(map(math.isnan, errors)), "an interval was missing or wrong"
    cold, warm = (median(float(ms) for start, ms, _ in rows if start == wanted)
                  for wanted in ("cold", "warm"))
    return cold, warm, median(errors)


def measure():
    for nodes, most_ms in ((1024, 50), (16384, 2000)):
        cold, warm, error = solves(nodes)
        yield Figure(f"solve of {nodes:,} nodes, cold", cold, "ms", at_most=most_ms)
        yield Figure(f"solve of {nodes:,} nodes, warm", warm, "ms")
        yield Figure(f"RMS error of {nodes:,} nodes", error, "ns", at_most=30)
    yield Figure("solve of 1,024 nodes with 20 false edges, cold", solves(1024, 20)[0], "ms")
    yield Figure("solve of 16,384 nodes with 20 false edges, cold", solves(16384, 20)[0], "ms")
