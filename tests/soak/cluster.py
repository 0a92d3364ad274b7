# SPDX-License-Identifier: BSD-3-Clause
"""The hosts under test: eth0 for control traffic, two routed rails, names from a resolver, small disks."""

import itertools
import os
import time

from lab.fabrics import MANAGEMENT as CONTROL, LeafSpine
from lab.programs import run, sonde
from lab.resolver import Resolver
from lab.scheduling import A3_HOST

LEAVES, SPINES, HOSTS_PER_LEAF = 4, 4, 4  # on each rail
NODES = LEAVES * HOSTS_PER_LEAF
GUESTS = (7, 11)  # in no list but their own, so that they can be forgotten
WINDOW_S = 4  # the default, which Recovery confirms
RAILS = (1, 2)
CONTROL_PORT, PROBE_PORT = 7000, 7001
# Journals rotate about once a minute, and the longer faults outlast the holdover.
SETTINGS = ("--udp-port", PROBE_PORT, "--control-port", CONTROL_PORT, "--holdover", "5s",
            "--journal-size", "1M", "--topology", A3_HOST, "--max-per-nic", 1)


def raw_ns():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def mount_tmpfs(path, size):
    run("mount", "--mkdir", "-t", "tmpfs", "-o", f"size={size},mode=755", "soak", path)


class Keys:
    """The two key files that all daemons name, on their way from one key to the next."""

    def __init__(self, folder):
        self.folder, self.paths = folder, [folder / "first.key", folder / "second.key"]
        self._steps = self._rotations()
        self.step()

    def _make(self, number):
        path = self.folder / f"{number}.key"
        return path, sonde("keygen", path).stderr.split("fingerprint ")[1][:8]

    def _rotations(self):
        for old, new in itertools.pairwise(map(self._make, itertools.count())):
            yield from ((old, old), (old, new), (new, old))

    def step(self):
        (first, first_print), (second, second_print) = next(self._steps)
        for key, path in zip((first, second), self.paths):
            path.unlink(missing_ok=True)
            path.symlink_to(key)
        self.held = {"first": first_print, "second": second_print if second != first else None, "error": None}


class Cluster:
    def __init__(self, network, fleet, stack):
        # Without the routers' limit on ICMP, the map is whole in seconds.
        self.fabric = LeafSpine(network, LEAVES, SPINES, HOSTS_PER_LEAF, len(RAILS), icmp_limit=False)
        self.fleet, self.started_ns, self.keys = fleet, raw_ns(), Keys(fleet.folder)
        self.hosts, self.management = self.fabric.hosts, self.fabric.management
        self.management.ip("link add br1 type bridge", "link set br1 up")
        self.management.bring_up("br0", f"10.77.{CONTROL}.254/24")
        names = {f"n{index}.test": host.address for index, host in enumerate(self.hosts)}
        self.resolver = stack.enter_context(Resolver(self.hosts, names, timeout_s=2))
        self.daemons = [self._add(index) for index in range(NODES)]
        self.killed_ns = {}  # by process id
        self.filled = set()  # the nodes whose disk has been full
        for daemon, cpu in zip(self.daemons, itertools.cycle(sorted(os.sched_getaffinity(0)))):
            mount_tmpfs(daemon.dir, "32m")
            daemon.arguments += ["--cores", cpu]
            daemon.start()

    def _add(self, index):
        nodes = ",".join(f"n{each}=n{each}.test" for each in range(NODES)
                         if each == index or each not in GUESTS)
        daemon = self.fleet.add(f"n{index}", "--nodes", nodes, *self.fabric.ports, *SETTINGS,
                                host=self.hosts[index])
        daemon.arguments[:2] = [f"--key-file={path}" for path in self.keys.paths]
        return self.resolver.serve(daemon)

    def socket_of(self, node, network):
        """The switch that a host's port is plugged into, and its interface there."""
        if network == CONTROL:
            return self.management, f"p{node}"
        return self.fabric.leaves[self.fabric.leaf_of(node, network)], f"h{node}"

    def is_mapped(self):
        return self.fabric.is_mapped_by(self.daemons[0])

    def stop(self, daemon):
        self.killed_ns[daemon.process.pid] = raw_ns()
        daemon.stop()

    def kill(self, daemon):
        self.killed_ns[daemon.process.pid] = raw_ns()
        daemon.kill()

    def unmount(self):
        for daemon in self.daemons:
            run("umount", "--lazy", daemon.dir)
