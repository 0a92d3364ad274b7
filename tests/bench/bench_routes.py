# SPDX-License-Identifier: BSD-3-Clause
"""Tracing in a routed fabric of twelve hosts, with default settings and Linux's own ICMP limit.

Four leaves and four spines. Times count from the start of the first daemon, and shares are of the
paths that cross a spine. The cost is the control thread's, against a run with --trace-rate 0.
"""

import time
from pathlib import Path

from bench import Figure
from lab.daemon import Fleet
from lab.fabrics import LeafSpine
from lab.network import Network

NEEDS_ROOT = True


def control_cpu_s(daemons):
    return sum(int(Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0])
               for daemon in daemons) / 1e9 / len(daemons)


def traced_percent(daemons):
    """The routes that have a hop past the first, and those that have them all."""
    routes = [path for daemon in daemons for peer in daemon.query("routes")["routes"]
              for path in peer["paths"] if path.get("partial") or len(path["hops"]) > 1]
    placed = sum(any(route["hops"][1:]) for route in routes)
    complete = sum(all(route["hops"]) and not route.get("partial") for route in routes)
    return 100 * placed / max(len(routes), 1), 100 * complete / max(len(routes), 1)


def observe(*arguments):
    """By the second: those two shares, a daemon's packets, and its control thread's CPU time."""
    with Network() as network, Fleet() as fleet:
        fabric = LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3)
        start, seen = time.monotonic(), {}
        daemons = fleet.on_hosts(fabric.hosts, *fabric.ports, *arguments)
        for second in 10, 20, 30, 50:
            time.sleep(max(start + second - time.monotonic(), 0))
            sent = sum(daemon.telemetry()["tracing"]["sent"] for daemon in daemons) / len(daemons)
            seen[second] = *traced_percent(daemons), sent, control_cpu_s(daemons)
        return seen


def measure():
    on, off = observe(), observe("--trace-rate=0")
    yield Figure("routes with a hop past the first, at 10 s", on[10][0], "%")
    yield Figure("the same at 20 s", on[20][0], "%", at_least=95)
    yield Figure("routes without a gap at 20 s", on[20][1], "%")
    yield Figure("the same at 30 s", on[30][1], "%", at_least=95)
    yield Figure("a host's trace packets in the first 30 s", on[30][2], "")
    yield Figure("and later, each second", (on[50][2] - on[30][2]) / 20, "", at_most=2)
    yield Figure("cost in the first 30 s, of a core", (on[30][3] - off[30][3]) / 30 * 100, "%")
    yield Figure("and later", (on[50][3] - on[30][3] - off[50][3] + off[30][3]) / 20 * 100, "%")
