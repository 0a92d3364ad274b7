# SPDX-License-Identifier: BSD-3-Clause
"""How long `sonde matrix` takes with its default settings, from the command's start to its verdict.

Real daemons, all on this machine, are in sync first, and their standing edges go on. 16 of them are
in namespaces on a bridge, with `udp` ports and `--cadence 20ms`; theirs is the first matrix after
their start, so it also opens its control connections. 64 probe over udp:lo, in a star at 250 ms. On
a real fleet each daemon has its own host; here they share the cores.

Larger fleets are simulated: the real leader, verdict and view, with a model of hosts of 8 rails that
are not routed, one port of which is lossy. The surveys are as large as those of RoCE hosts, and
making them counts as planning. Control messages are not in those figures.
"""

import json
import time

from bench import Figure
from lab.daemon import Fleet
from lab.network import Network
from lab.programs import BUILD, run

NEEDS_ROOT = True


def full_mesh(daemons, where, limit_s):
    for daemon in daemons:
        daemon.wait_state(timeout=60)
    started = time.monotonic()
    output = daemons[0].sonde("matrix", "--json", status=None).stdout
    elapsed_s = time.monotonic() - started
    in_sync = sum(daemon.query("now")["state"] == "in_sync" for daemon in daemons)
    cells, nodes = json.loads(output)["cells"], len(daemons)
    yield Figure(f"full mesh of {nodes} nodes {where}", elapsed_s, "s", at_most=limit_s)
    yield Figure("  pairs found ok", sum(cell["state"] == "ok" for cell in cells),
                 at_least=nodes * (nodes - 1))
    yield Figure("  fewest exchanges completed by a pair",
                 min(cell["completed"] for cell in cells), at_least=100)
    yield Figure("  nodes in sync afterwards", in_sync, at_least=nodes)


def sample(hosts):
    figures = json.loads(run(BUILD / "tests/bench/matrix/time_matrix", hosts).stdout)
    yield Figure(f"sampled mesh of {hosts:,} simulated hosts", figures["pairs"] / 1000, "k pairs")
    yield Figure("  its rounds, in simulated time", figures["simulated_s"], "s")
    yield Figure("  the leader's CPU to plan; on a worker", figures["plan_s"], "s")
    yield Figure("  the leader's CPU for the rounds, with the model's", figures["rounds_s"], "s")
    yield Figure("  the leader's peak memory", figures["leader_mib"], "MiB")
    yield Figure("  CPU for the pages, the verdict and the view", figures["result_s"], "s")
    yield Figure("  peak memory with those", figures["result_mib"], "MiB")
    yield Figure("  faults, of one planted", figures["faults"], at_least=1, at_most=1)


def measure():
    with Network() as network, Fleet() as fleet:
        hosts = [network.host() for _ in range(16)]
        network.switch(hosts)
        yield from full_mesh(fleet.on_hosts(hosts, "--port", "udp:eth0", "--cadence", "20ms"),
                             "in namespaces", 5)
    with Fleet() as fleet:
        yield from full_mesh(fleet.on_loopback(64, "--cadence", "250ms", "--graph", "star"),
                             "on loopback", 30)
    for hosts in (512, 16384):
        yield from sample(hosts)
