# SPDX-License-Identifier: BSD-3-Clause
"""Cluster time from real daemons in namespaces.

The live interval is libsonde's on the node that is not the reference, read every 5 ms, beside
chrony's bound on the same veth. The error of 16 nodes is that of their `clock` records in sync,
all but the first of each, which comes from a fraction of a second of probes. Their `edge` records show
whether the order of a host's sends favours some packets, which the solver would partly average away.
"""

import statistics
import time

from bench import Figure, peers
from lab.daemon import Fleet, rms
from lab.libsonde import readings
from lab.network import Network
from lab.programs import wait_for

NEEDS_ROOT = True


def live_interval():
    with Network() as network, Fleet() as fleet:
        hosts = network.pair()
        bound_ns = peers.chrony(*hosts, 4).bound_ns
        daemons = fleet.on_hosts(hosts, "--port", "udp:eth0")
        daemons[1].wait_state()
        daemons[0].wait_records("edge")
        taken = readings(daemons[1].dir, 1600, 5000)
        timescale, = daemons[1].records("timescale")
        outside = sum(r.earliest_ns > fleet.cluster_ns(timescale, r.after_ns)
                      or r.latest_ns < fleet.cluster_ns(timescale, r.before_ns) for r in taken)
    widths = [(r.latest_ns - r.earliest_ns) / 2 for r in taken]
    yield Figure("chrony's bound", bound_ns, "ns")
    yield Figure("live half-width, median", statistics.median(widths), "ns")
    yield Figure("live half-width, widest", max(widths), "ns")
    yield Figure("median against chrony's bound", statistics.median(widths) / bound_ns, "x", at_most=0.5)
    yield Figure(f"readings of {len(taken)} without the truth inside", outside, at_most=0)


def bridged(network, fleet, count, *settings):
    hosts = [network.host() for _ in range(count)]
    network.switch(hosts)
    return fleet.on_hosts(hosts, "--port", "udp:eth0", *settings, start=False)


def sixteen_nodes():
    with Network() as network, Fleet() as fleet:
        daemons = [daemon.start() for daemon in bridged(network, fleet, 16, "--cadence", "20ms")]
        time.sleep(13)
        errors = [fleet.error_ns(record) for daemon in daemons
                  for record in daemon.records("clock", status="ok")[1:]
                  if record["node"] != record["reference"]]
        edges = [fleet.error_ns(record) for daemon in daemons
                 for record in daemon.records("edge", status="ok")]
    yield Figure(f"16 nodes at 20 ms: RMS error of {len(errors)} records", rms(errors), "ns", at_most=30)
    yield Figure(f"the same of {len(edges)} records of single edges", rms(edges), "ns", at_most=20)


def sixty_four_nodes():
    with Network() as network, Fleet() as fleet:
        daemons = bridged(network, fleet, 64, "--cadence", "100ms")
        start = time.monotonic()
        for daemon in daemons:
            daemon.start()

        def all_in_sync():
            views = {(now["state"], now["timescale_id"]) for now in (d.query("now") for d in daemons)}
            return len(views) == 1 and views.pop()[0] == "in_sync"

        wait_for("sync", all_in_sync, 60, 0.2)
        took = time.monotonic() - start
        reference = fleet.daemons[daemons[0].query("now")["reference"]]
        daemons.remove(reference)
        reference.kill()
        start = time.monotonic()
        wait_for("failover", lambda: daemons[0].query("now")["reference"] != reference.name
                 and all_in_sync(), 60, 0.2)
        yield Figure("64 daemons at 100 ms: from the first start to all in sync", took, "s", at_most=15)
        yield Figure("from the reference's death to all in sync", time.monotonic() - start, "s",
                     at_most=10)


def measure():
    yield from live_interval()
    yield from sixteen_nodes()
    yield from sixty_four_nodes()
