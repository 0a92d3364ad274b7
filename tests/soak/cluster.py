# SPDX-License-Identifier: BSD-3-Clause
"""The hosts under test: eth0 for control traffic, eth1 for probes, and a small disk each."""

import itertools
import os
import time

from lab.programs import run
from lab.scheduling import A3_HOST

NODES = 16
WINDOW_S = 4  # the default, which Recovery confirms
CONTROL, FABRIC = 0, 1
CONTROL_PORT, PROBE_PORT = 7000, 7001
# Journals rotate about once a minute, and the longer faults outlast the holdover.
SETTINGS = ("--port", f"udp:eth{FABRIC},udp_port={PROBE_PORT}", "--control-port", CONTROL_PORT,
            "--cadence", "20ms", "--holdover", "5s", "--journal-size", "1M",
            "--topology", A3_HOST, "--max-per-nic", 1)


def raw_ns():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def mount_tmpfs(path, size):
    run("mount", "--mkdir", "-t", "tmpfs", "-o", f"size={size},mode=755", "soak", path)


class Cluster:
    def __init__(self, network, fleet):
        self.fleet = fleet
        self.hosts = [network.host() for _ in range(NODES)]
        self.switches = [network.switch(self.hosts, rail) for rail in (CONTROL, FABRIC)]
        for switch in self.switches:
            switch.ip("link add br1 type bridge", "link set br1 up")
        self.switches[CONTROL].bring_up("br0", f"10.77.{CONTROL}.254/24")
        self.daemons = fleet.on_hosts(self.hosts, *SETTINGS, start=False)
        self.killed_ns = {}  # by process id
        for daemon, cpu in zip(self.daemons, itertools.cycle(sorted(os.sched_getaffinity(0)))):
            mount_tmpfs(daemon.dir, "32m")
            daemon.arguments += ["--cores", cpu]
            daemon.start()

    def kill(self, daemon):
        self.killed_ns[daemon.process.pid] = raw_ns()
        daemon.kill()

    def unmount(self):
        for daemon in self.daemons:
            run("umount", "--lazy", daemon.dir)
