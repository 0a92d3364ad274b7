# SPDX-License-Identifier: BSD-3-Clause
"""Each process's memory and descriptors, taken whenever the fleet has recovered."""

import collections
import contextlib
import os
import re
from pathlib import Path

from soak.cluster import NODES, raw_ns

# By then a daemon has filled its rings and its edges' histories.
WARM_NS = 20 * 10**9
GROWTH_MAX_KIB = 2048
# Control connections come and go with elections. Each way to a member takes a TCP socket, and
# ZeroMQ takes three eventfds for the one that we open.
LEEWAY = {"TCP": 2 * NODES, "eventfd": 3 * NODES}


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
        self.seen_ns, self.first = {}, {}  # by process id

    def take(self):
        for daemon in self.cluster.daemons:
            pid = daemon.process.pid
            kib, kinds = memory_kib(pid), descriptors(pid)
            print("   FOOT", daemon.name, pid, kib, dict(kinds)) if os.environ.get("FOOT") else None
            self.findings.note_worst("MiB, most memory", kib / 1024)
            self.findings.note_worst("most descriptors", kinds.total())
            if pid in self.first:
                self._compare(daemon.name, kib, kinds, *self.first[pid])
            elif raw_ns() >= self.seen_ns.setdefault(pid, raw_ns()) + WARM_NS:
                self.first[pid] = kib, kinds

    def _compare(self, name, kib, kinds, first_kib, first_kinds):
        self.findings.counts["footprints compared"] += 1
        self.findings.note_worst("MiB, most growth of memory", (kib - first_kib) / 1024)
        self.findings.note_worst("most growth of descriptors", kinds.total() - first_kinds.total())
        self.findings.require("memory", kib <= first_kib + GROWTH_MAX_KIB,
                              f"{name} grew from {first_kib} to {kib} KiB")
        for kind, count in kinds.items():
            self.findings.require("descriptors", count <= first_kinds[kind] + LEEWAY.get(kind, 2),
                                  f"{name} went from {first_kinds[kind]} to {count} of the kind {kind}")
