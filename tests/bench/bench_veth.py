# SPDX-License-Identifier: BSD-3-Clause
"""Accuracy and cost between two namespaces on a veth, beside chrony and ptp4l.

The namespaces share one oscillator, so the true offset is known. chrony and ptp4l run first, as
peers.py describes. Then two daemons with falsified clocks run at the default cadence, a core
each, over `udp` (sleeping) and over DPDK's af_packet (spinning). Their windows are 1 s long, a
quarter of the default, so that a short run has many; all but the first count, and each interval
must hold the truth. The bound is the median half-width. CPU is the time that all threads of the
busier daemon spent running, which includes the kernel's work on the packets that it sent.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from bench import Figure, peers
from lab.daemon import Fleet, rms
from lab.network import Network

NEEDS_ROOT = True
PEER_SECONDS = 12
WINDOWS = 12


def run_sonde(hosts, port):
    """Returns its accuracy, and the share of a core that the busier node took."""
    with Fleet() as fleet:
        daemons = fleet.on_hosts(hosts, "--port", port, "--window", "1s", start=False)
        for daemon, cpu in zip(daemons, sorted(os.sched_getaffinity(0))[-2:] * 2):
            daemon.arguments += ["--cores", cpu]
            daemon.start()
        daemons[0].wait_records("edge", status="ok")
        skipped = len(daemons[0].records("edge"))
        start, before = time.monotonic(), [daemon.cpu_s() for daemon in daemons]
        time.sleep(WINDOWS + 0.5)
        spent_s = max(daemon.cpu_s() - was for daemon, was in zip(daemons, before))
        share = spent_s / (time.monotonic() - start)
        records = daemons[0].records("edge")[skipped:]
        assert all(record["status"] == "ok" for record in records), records
        bound_ns = statistics.median((r["offset_hi_ns"] - r["offset_lo_ns"]) / 2 for r in records)
        return peers.Accuracy(rms(list(map(fleet.error_ns, records))), bound_ns), share


def measure():
    with Network() as network:
        hosts = network.pair()
        peers.unpacked()
        with ThreadPoolExecutor() as pool:
            ptp4l = pool.submit(peers.ptp4l, *network.pair(), peers.CHRONY_SETTLE_S + PEER_SECONDS - 2)
            chrony, ptp4l = peers.chrony(*hosts, PEER_SECONDS), ptp4l.result()
        yield Figure("chrony: RMS error", chrony.rms_error_ns, "ns")
        yield Figure("chrony: bound", chrony.bound_ns, "ns")
        yield Figure("ptp4l: RMS error", ptp4l.rms_error_ns, "ns")

        udp, share = run_sonde(hosts, "udp:eth0")
        yield Figure("udp: RMS error", udp.rms_error_ns, "ns")
        yield Figure("udp: RMS error against chrony's", udp.rms_error_ns / chrony.rms_error_ns, "x",
                     at_most=0.1)
        yield Figure("udp: bound", udp.bound_ns, "ns")
        yield Figure("udp: bound against chrony's", udp.bound_ns / chrony.bound_ns, "x", at_most=0.25)
        yield Figure("udp: CPU of the busier node", 100 * share, "% core", at_most=12)

        dpdk, _ = run_sonde(hosts, "dpdk:net_af_packet0,iface=eth0")
        yield Figure("af_packet: RMS error", dpdk.rms_error_ns, "ns")
        yield Figure("af_packet: RMS error against the better of chrony and ptp4l",
                     dpdk.rms_error_ns / min(chrony.rms_error_ns, ptp4l.rms_error_ns), "x", at_most=0.6)
        yield Figure("af_packet: bound", dpdk.bound_ns, "ns")
