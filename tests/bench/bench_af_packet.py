# SPDX-License-Identifier: BSD-3-Clause
"""Two daemons over af_packet on a veth, then chrony and ptp4l on the same veth.

The daemons run at the default cadence with falsified clocks. Each 1 s window's offset is held
against the truth, and several runs are pooled. peers.py says how the others are run.
"""

from bench import Figure, peers
from bench.windows import half_width_ns, scored_windows
from lab.daemon import Fleet, rms
from lab.network import Network

NEEDS_ROOT = True
RUNS = 3


def windows(hosts, count, *arguments):
    with Fleet() as fleet:
        fleet.on_hosts(hosts, "--port", "dpdk:net_af_packet0,iface=eth0", "--window", "1s", *arguments)
        return scored_windows(fleet, count)


def measure():
    with Network() as network:
        hosts = network.pair()
        scored = [window for _ in range(RUNS) for window in windows(hosts, 4)]
        chrony_ns = peers.chrony(*hosts, 8).rms_error_ns
        ptp4l_ns = peers.ptp4l(*hosts, 10).rms_error_ns
    error_ns = rms([error for _, error in scored])
    yield Figure("af_packet: RMS offset error", error_ns, "ns")
    yield Figure("af_packet: median half-width of the interval", half_width_ns(scored), "ns")
    yield Figure("chrony: RMS offset error", chrony_ns, "ns")
    yield Figure("ptp4l: RMS offset error", ptp4l_ns, "ns")
    yield Figure("af_packet: error against the better of the two", error_ns / min(chrony_ns, ptp4l_ns),
                 "x", at_most=0.6)
