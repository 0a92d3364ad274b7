# SPDX-License-Identifier: BSD-3-Clause
"""Emulated PCI NICs, under DPDK and under the kernel's driver."""

import os
import time
from pathlib import Path

from lab.edges import true_edge
from lab.programs import run

SLOW = ("--window", "1s", "--cadence", "10ms")
PATIENCE_S = 120


def free_hugepages():
    return int(Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages").read_text())


def step_phc(device, step_ns):
    """As ptp4l would. The clock is an emulated NIC's."""
    fd = os.open(device, os.O_RDWR)
    clock = ~fd << 3 | 3
    time.clock_settime_ns(clock, time.clock_gettime_ns(clock) + step_ns)
    os.close(fd)


def start_dpdk(fleet, nics):
    daemons = fleet.on_loopback(2, *SLOW, start=False)
    for index, (daemon, nic) in enumerate(zip(daemons, nics)):
        daemon.arguments += ["--port", f"dpdk:{nic},address=10.79.0.{index + 1}/24",
                             "--cores", index]
    return [daemon.start() for daemon in daemons]


def test_dpdk_on_a_pci_nic_with_hugepages(fleet, cable):
    before = free_hugepages()
    daemons = start_dpdk(fleet, cable("e1000e", "uio_pci_generic"))
    true_edge(fleet, PATIENCE_S, stamps=("user",) * 4)
    assert free_hugepages() < before
    for daemon in daemons:
        daemon.stop()
    assert free_hugepages() == before


def test_dpdk_trusts_no_latch_of_igb(fleet, cable):
    """Its clock runs, no transmit stamp comes, and its receive latch gives a stale value."""
    near, far = start_dpdk(fleet, cable("igb", "uio_pci_generic"))
    true_edge(fleet, PATIENCE_S, stamps=("user",) * 4)
    port = near.telemetry()["ports"][0]
    assert "real packets got none that were sound" in port["note"]
    assert port["counters"]["tx_stamp_missing"] + port["counters"]["tx_stamp_stale"] > 0
    # A kill could leave the NIC's semaphore taken, and the kernel's driver would refuse it.
    near.stop()
    far.stop()


def test_udp_mixes_nic_transmit_with_kernel_receive_stamps_while_the_phc_is_stepped(
        fleet, network, cable):
    hosts = network.pair()
    for index, (host, nic) in enumerate(zip(hosts, cable("igb", "igb"))):
        interface = next(Path(f"/sys/bus/pci/devices/{nic}/net").iterdir()).name
        run("ip", "link", "set", interface, "netns", host.namespace, "name", "igb0")
        host.bring_up("igb0", f"10.79.0.{index + 1}/24")
    near, _ = fleet.on_hosts(hosts, "--port", "udp:igb0", *SLOW)
    mixed = ("nic", "kernel", "nic", "kernel")
    true_edge(fleet, PATIENCE_S, stamps=mixed)
    assert "cannot stamp every packet that it receives" in near.telemetry()["ports"][0]["note"]

    for step_ns in (10**9, -10**7):
        for device in Path("/dev").glob("ptp*"):
            step_phc(device, step_ns)
        true_edge(fleet, PATIENCE_S, since=len(near.records("edge", status="ok")) + 1, stamps=mixed)
    assert near.telemetry()["ports"][0]["counters"]["stamp_across_step"] > 0
