# SPDX-License-Identifier: BSD-3-Clause
"""When the test machine itself starved a poll core, by the kernel's account and not the daemon's."""

import collections
import contextlib
import threading
from pathlib import Path

from soak.cluster import raw_ns

INTERVAL_S = 0.5
WAITING_SHARE_MIN = 0.2
PAUSE_MIN_NS = 1_500_000_000
# A daemon goes by its last three seconds, and a journal's step may begin a window earlier.
MEMORY_NS = 8 * 10**9


class Crowding(threading.Thread):
    def __init__(self, daemons):
        super().__init__(daemon=True)
        self.daemons, self.over = daemons, threading.Event()
        self.times_ns = collections.defaultdict(list)  # by node
        self.start()

    def run(self):
        waited_ns, before_ns = {}, raw_ns()
        while not self.over.wait(INTERVAL_S):
            now_ns = raw_ns()
            for daemon in self.daemons:
                with contextlib.suppress(OSError, StopIteration):
                    thread = daemon.thread("sonde-poll")
                    total_ns = int(Path(f"/proc/{thread}/schedstat").read_text().split()[1])
                    share = (total_ns - waited_ns.get(thread, total_ns)) / (now_ns - before_ns)
                    waited_ns[thread] = total_ns
                    if share >= WAITING_SHARE_MIN or now_ns - before_ns >= PAUSE_MIN_NS:
                        self.times_ns[daemon.name].append(now_ns)
            before_ns = now_ns

    def starved(self, node, from_ns, until_ns):
        return any(from_ns - MEMORY_NS <= at_ns <= until_ns + MEMORY_NS for at_ns in self.times_ns[node])
