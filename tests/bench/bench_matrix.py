# SPDX-License-Identifier: BSD-3-Clause
"""How long `sonde matrix` takes over a full mesh, from the command's start to its verdict.

Real daemons, all on this machine, probe each other over udp:lo with 100 exchanges for each ordered
pair. They are in sync first, and their standing edges go on, in a star at 250 ms. On a real fleet
each daemon has its own host; here they share the cores. The command has its default settings.
"""

import itertools
import json
import os
import time

from bench import Figure
from lab.daemon import Fleet

LIMITS_S = {16: 5, 64: 30}


def measure():
    for nodes, limit_s in LIMITS_S.items():
        with Fleet() as fleet:
            daemons = fleet.on_loopback(nodes, "--cadence", "250ms", "--graph", "star", start=False)
            for daemon, cpu in zip(daemons, itertools.cycle(sorted(os.sched_getaffinity(0)))):
                daemon.arguments += ["--cores", cpu]
                daemon.start()
            for daemon in daemons:
                daemon.wait_state(timeout=60)
            started = time.monotonic()
            result = json.loads(daemons[0].sonde("matrix", "--json", status=None).stdout)
            elapsed_s = time.monotonic() - started
            in_sync = sum(daemon.query("now")["state"] == "in_sync" for daemon in daemons)
        cells, pairs = result["cells"], nodes * (nodes - 1)
        yield Figure(f"full mesh of {nodes} nodes", elapsed_s, "s", at_most=limit_s)
        yield Figure("  pairs found ok", sum(cell["state"] == "ok" for cell in cells), at_least=pairs)
        yield Figure("  fewest exchanges completed by a pair",
                     min(cell["completed"] for cell in cells), at_least=100)
        yield Figure("  nodes in sync afterwards", in_sync, at_least=nodes)
