# SPDX-License-Identifier: BSD-3-Clause
"""Each process's memory and descriptors, taken whenever the fleet has recovered."""

import collections
import contextlib
import itertools
import os
import re
from pathlib import Path

from soak.cluster import NODES, raw_ns

# By then a daemon has filled its rings and its edges' histories.
WARM_NS = 20 * 10**9
MEMORY = "KiB"
# How far each may rise over its first warm value. Control connections come and go with elections:
# for each member a TCP socket each way, the gate's pair of Unix sockets, and three eventfds. After a
# partition, a caller's old connection stays beside its new one until the keepalive ends it.
LEEWAY = {MEMORY: 4096, "TCP": 3 * NODES, "TCPv6": 3 * NODES, "UNIX-STREAM": 4 * NODES, "eventfd": 3 * NODES}
PASSING_DESCRIPTORS = 4
# Taking over as the reference adds the members' reports, the map and a worker, once.
REFERENCE_KIB = 2048


def memory_kib(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def descriptors(pid):
    kinds = collections.Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(link)
            if target.startswith("socket:"):
                kinds[os.getxattr(link, "system.sockprotoname").decode().rstrip("\0")] += 1
            else:
                kinds["eventfd" if "eventfd" in target else "other"] += 1
    return kinds


class Footprints:
    def __init__(self, cluster, findings):
        self.cluster, self.findings = cluster, findings
        self.seen_ns = {}
        self.lives = collections.defaultdict(list)  # warm samples, by name and process id
        self.promoted = {}  # by a reference's process id: whether it took over after its first warm sample

    def take(self, reference):
        for daemon in self.cluster.daemons:
            pid = daemon.process.pid
            sample = descriptors(pid)
            self.findings.note_worst("most descriptors", sample.total())
            sample[MEMORY] = memory_kib(pid)
            self.findings.note_worst("MiB, most memory", sample[MEMORY] / 1024)
            if raw_ns() >= self.seen_ns.setdefault(pid, raw_ns()) + WARM_NS:
                life = self.lives[daemon.name, pid]
                life.append(sample)
                if daemon is reference:
                    self.promoted.setdefault(pid, len(life) > 1)

    def _check_series(self, name, kind, series, promoted):
        check, unit = ("memory", "KiB, ") if kind == MEMORY else ("descriptors", "")
        leeway = LEEWAY.get(kind, PASSING_DESCRIPTORS) + REFERENCE_KIB * (promoted and kind == MEMORY)
        # Packing a journal file takes 3 MiB for a moment. A leak is still there at the next sample.
        lasting = [series[0], *map(min, itertools.pairwise(series))] if kind == MEMORY else series
        growth, late_growth = max(lasting) - lasting[0], lasting[-1] - lasting[len(lasting) // 2]
        self.findings.note_worst(f"{unit}most growth of {check}", growth)
        self.findings.note_worst(f"{unit}most growth of {check} in a life's second half", late_growth)
        self.findings.require(check, growth <= leeway, name, kind, series)

    def check(self):
        for (name, pid), samples in self.lives.items():
            self.findings.counts["footprints compared"] += len(samples) - 1
            for kind in set().union(*samples):
                series = [sample[kind] for sample in samples]
                self._check_series(name, kind, series, self.promoted.get(pid, False))
