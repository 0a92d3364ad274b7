# SPDX-License-Identifier: BSD-3-Clause
"""`sonde stability` on a million readings of a random walk, in the page cache.

The time is that of the whole command, at its 19 default averaging times: the median of five runs.
The peer is `awk` adding up the same file, which only reads the numbers.
"""

import itertools
import random
import statistics
import tempfile
import time

from bench import Figure
from lab.programs import BUILD, run

READINGS = 1_000_000


def seconds(*command):
    def once():
        began = time.perf_counter()
        run(*command)
        return time.perf_counter() - began
    return statistics.median(once() for _ in range(5))


def measure():
    dice = random.Random(1)
    walk_s = itertools.accumulate(dice.gauss(0, 1e-9) for _ in range(READINGS))
    with tempfile.NamedTemporaryFile("w") as column:
        column.writelines(f"{phase_s:.15e}\n" for phase_s in walk_s)
        column.flush()
        yield Figure("a million readings", seconds(BUILD / "sonde", "stability", column.name), "s", at_most=1)
        yield Figure("awk adds them up", seconds("awk", "{ sum += $1 } END { print sum }", column.name), "s")
