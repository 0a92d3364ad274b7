# SPDX-License-Identifier: BSD-3-Clause
"""The hosts under test: eth0 for control traffic, two rails, names from a resolver, a small disk each."""

import itertools
import os
import time

from lab.fabrics import MANAGEMENT as CONTROL, Rails
from lab.programs import run
from lab.resolver import Resolver
from lab.scheduling import A3_HOST

NODES = 16
WINDOW_S = 4  # the default, which Recovery confirms
RAILS = (1, 2)
CONTROL_PORT, PROBE_PORT = 7000, 7001
# Journals rotate about once a minute, and the longer faults outlast the holdover.
SETTINGS = ("--udp-port", PROBE_PORT, "--control-port", CONTROL_PORT, "--holdover", "5s",
            "--journal-size", "1M", "--topology", A3_HOST, "--max-per-nic", 1,
            # Every port fails again and again, and must be healthy before the next fault.
            "--flap-drops", 0, "--flap-daily-drops", 0)


def raw_ns():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def mount_tmpfs(path, size):
    run("mount", "--mkdir", "-t", "tmpfs", "-o", f"size={size},mode=755", "soak", path)


class Cluster:
    def __init__(self, network, fleet, stack):
        rails = Rails(network, NODES, len(RAILS))
        self.fleet, self.started_ns = fleet, raw_ns()
        self.hosts, self.switches, self.droppers = rails.hosts, rails.switches, rails.droppers
        for switch in self.switches:
            switch.ip("link add br1 type bridge", "link set br1 up")
        self.switches[CONTROL].bring_up("br0", f"10.77.{CONTROL}.254/24")
        names = {f"n{index}.test": host.address for index, host in enumerate(self.hosts)}
        nodes = ",".join(f"{name.split('.')[0]}={name}" for name in names)
        self.resolver = stack.enter_context(Resolver(self.hosts, names, timeout_s=2))
        self.daemons = [
            self.resolver.serve(fleet.add(f"n{index}", "--nodes", nodes, *rails.ports, *SETTINGS, host=host))
            for index, host in enumerate(self.hosts)]
        self.killed_ns = {}  # by process id
        self.filled = set()  # the nodes whose disk has been full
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
