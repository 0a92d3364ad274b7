# SPDX-License-Identifier: BSD-3-Clause
"""What libsonde's calls cost, in a C program linked to it, beside clock_gettime(CLOCK_REALTIME).

Another process publishes at the daemon's pace, so the figures include looking the history up again
after each change. The contenders take turns for 21 rounds, and each figure is the median of the
rounds' means. Stamps are 32,768 real ones taken 10 us apart. They are converted in order, with
their intervals, 1,024 to a batch. Scattered stamps jump by 300 ms or more, so each needs a search.
"""

import statistics
import tempfile
from collections import defaultdict

from bench import Figure
from lab.libsonde import stand_in
from lab.programs import BUILD, run

KINDS = {"single": ("converting a {} stamp", 4), "batch": ("converting a {} stamp in a batch", 2),
         "call": ("converting a {} stamp with no inlining", None),
         "scattered": ("converting a scattered {} stamp", None)}


def measure():
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, stand_in(folder):
        for line in run(BUILD / "tests/bench/libsonde/time_libsonde", folder).stdout.splitlines():
            name, cost_ns = line.split()
            rounds[name].append(float(cost_ns))
    cost = {name: statistics.median(values) for name, values in rounds.items()}

    kernel_ns, now_ns = cost.pop("clock_gettime"), cost.pop("now")
    yield Figure("clock_gettime", kernel_ns, "ns")
    yield Figure("cluster time with its interval", now_ns, "ns")
    yield Figure("cluster time against clock_gettime", now_ns / kernel_ns, "x", at_most=1.3)
    yield Figure("reading the throttle advice", cost.pop("throttle"), "ns", at_most=20)
    for name, cost_ns in cost.items():
        kind, clock = name.split("_")
        title, limit_ns = KINDS[kind]
        yield Figure(title.format(clock), cost_ns, "ns", at_most=limit_ns)
