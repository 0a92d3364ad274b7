# SPDX-License-Identifier: BSD-3-Clause
"""CPU for an exchange on a `udp` port with 32 edges, beside a bare loop.

One host probes 16 others on a bridge and is probed by 16 more. It has one CPU, and they share
another. All 33 run daemons, and then all run udp/bare_exchanges.c, which sends and stamps the same
packets and does nothing else. The two take turns five times, and each figure is the median.

What counts is the time that all threads of that one host's process spent running, for each exchange
that it took part in: three packets sent, three received, and their stamps. For the daemon that
includes its fits, greetings and journal. On both sides it includes the kernel's work on a sent packet,
which on veth goes as far as the peer's socket.

At 4 ms the exchanges are nearly all of the cost. The default budget gives these edges 133 ms, where
most of it is the daemon's other work. That is measured once.
"""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench import Figure
from lab.daemon import Fleet
from lab.network import Network
from lab.programs import BUILD, wait_for

NEEDS_ROOT = True
BARE_LOOP = BUILD / "tests/bench/udp/bare_exchanges"
EDGES = 32
PROBED = EDGES // 2
ROUNDS = 5
BUSY_CADENCE_NS = 4_000_000
DEFAULT_CADENCE_NS = EDGES * 10**9 // 240


class Cost(NamedTuple):
    """For one exchange."""

    cpu_us: float
    wake_ups: float


def usage(pid, thread="*"):
    tasks = list(Path(f"/proc/{pid}/task").glob(str(thread)))
    return Cost(sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e3,
                sum(int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", (task / "status").read_text())[1])
                    for task in tasks))


def costs(seconds, cadence_ns, *tasks):
    start_ns, before = time.monotonic_ns(), [usage(*task) for task in tasks]
    time.sleep(seconds)
    exchanges = EDGES * (time.monotonic_ns() - start_ns) / cadence_ns
    return [Cost(*((now - was) / exchanges for now, was in zip(usage(*task), earlier)))
            for task, earlier in zip(tasks, before)]


def pinned(hosts):
    """What starts a program on each host, with the first on a CPU of its own."""
    cpus = sorted(os.sched_getaffinity(0))
    return [[*host.prefix, "taskset", "-c", str(cpus[-1 if index == 0 else 0])]
            for index, host in enumerate(hosts)]


def run_bare(hosts, cadence_ns, seconds):
    hub, *others = (host.address for host in hosts)
    roles = [[EDGES, *others[:PROBED]]] + [[1]] * PROBED + [[1, hub]] * (EDGES - PROBED)
    loops = [subprocess.Popen([*prefix, BARE_LOOP, str(cadence_ns), *map(str, role)], stdout=subprocess.PIPE)
             for prefix, role in zip(pinned(hosts), roles)]
    try:
        time.sleep(0.5)
        cost, = costs(seconds, cadence_ns, [loops[0].pid])
    finally:
        for loop in loops:
            loop.terminate()
        sent, received, stamps = map(int, [loop.communicate()[0] for loop in loops][0].split())
    assert min(sent, received, stamps / 5) >= EDGES * seconds * 1e9 / cadence_ns, (sent, received, stamps)
    return cost


def run_sonde(hosts, cadence_ns, seconds, *settings):
    """Returns the cost of the whole daemon, and that of its poll core."""
    with Fleet() as fleet:
        daemons = fleet.on_hosts(hosts, "--port", "udp:eth0", "--edge", f"n0=n[1-{PROBED}]", "--edge",
                                 f"n[{PROBED + 1}-{EDGES}]=n0", "--reference", "n1", *settings, start=False)
        for daemon, prefix in zip(daemons, pinned(hosts)):
            daemon.prefix = prefix
            daemon.start()
        wait_for("sync", lambda: all(each.query("now")["state"] == "in_sync" for each in daemons), 30, 0.2)
        hub = daemons[0]
        time.sleep(0.5)
        before = hub.telemetry()["ports"][0]["counters"]
        both = costs(seconds, cadence_ns, [hub.process.pid], [hub.process.pid, hub.thread("sonde-poll")])
        after = hub.telemetry()["ports"][0]["counters"]
    for way in ("tx_packets", "rx_packets"):
        assert after[way] - before[way] >= 0.97 * 3 * EDGES * seconds * 1e9 / cadence_ns, (before, after)
    return both


def figures(name, rounds, limit=None):
    for index, who in enumerate(("the bare loop", "the daemon", "its poll core alone")):
        yield Figure(f"{name}: {who}", statistics.median(each[index].cpu_us for each in rounds), "us")
    for index, who in enumerate(("the bare loop", "the daemon")):
        yield Figure(f"wake-ups of {who}", statistics.median(each[index].wake_ups for each in rounds))
    ratios = [daemon.cpu_us / bare.cpu_us for bare, daemon, _ in rounds]
    yield Figure("the daemon against the bare loop", statistics.median(ratios), "x", at_most=limit)


def measure():
    with Network() as network:
        hosts = [network.host() for _ in range(1 + EDGES)]
        # Where bridges pass packets through netfilter, that would pad both sides and flatter the ratio.
        network.switch(hosts).run("sysctl", "--ignore", "net.bridge.bridge-nf-call-iptables=0")
        yield from figures("at 4 ms", [
            (run_bare(hosts, BUSY_CADENCE_NS, 1),
             *run_sonde(hosts, BUSY_CADENCE_NS, 1, "--cadence", f"{BUSY_CADENCE_NS}ns"))
            for _ in range(ROUNDS)], limit=1.5)
        yield from figures("by default", [
            (run_bare(hosts, DEFAULT_CADENCE_NS, 2), *run_sonde(hosts, DEFAULT_CADENCE_NS, 4))])
