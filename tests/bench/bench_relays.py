# SPDX-License-Identifier: BSD-3-Clause
"""What relays and a changing membership cost in accuracy and in edges, in the simulator.

1,024 whole nodes of one port run at the default degree and budget. As in the simulator's other figures,
links are lopsided by up to 100 ns and oscillators are steady. Every node's live time is read every 20 ms
for 4 s. Beside it runs the same fleet with every member a voter, so that each reports to the reference
itself; and one whose oscillators wander by up to 50 ppb/s.
"""

import json

from bench import Figure
from lab.programs import BUILD, run


def measure():
    lines = run(BUILD / "tests/bench/fleet/sim_large", "-j1", timeout=600).stdout.splitlines()
    error, width = ({row[0]: float(row[place]) for row in map(str.split, lines)} for place in (1, 2))
    yield Figure("1,024 nodes through relays: RMS error", error["relayed"], "ns", at_most=25)
    yield Figure("the same without relays", error["direct"], "ns")
    yield Figure("the same through relays, with wander", error["wandering"], "ns")
    yield Figure("live half-width through relays, mean", width["relayed"], "ns")
    yield Figure("against that without relays", width["relayed"] / width["direct"], "x", at_most=1.2)
    for rails, changed in json.loads(run(BUILD / "tests/bench/fleet/count_rewiring").stdout).items():
        yield Figure(f"one of 1,024 leaves, {rails} rails: edges changed over its own, mean",
                     changed["mean"], "x")
        yield Figure("the same, at worst", changed["worst"], "x", at_most=2)
