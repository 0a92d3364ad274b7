# SPDX-License-Identifier: BSD-3-Clause
"""What was injected, and so what a daemon may say. A port is a node's name and a network's number."""

import collections
import math

from soak.cluster import CONTROL, raw_ns

# Evidence outlasts its cause: ten seconds of counts, and the time that they take to settle.
MEMORY_NS = 12 * 10**9


class Episode:
    """Faults that come together, from the first one's beginning until the fleet has recovered."""

    def __init__(self, graph):
        self.graph = graph  # each port's peers
        self.start_ns, self.end_ns, self.recovered_ns = raw_ns(), math.inf, math.inf
        self.away = set()  # nodes that were killed, stopped or starved
        self.busy = set()  # those that may be called overloaded
        self.impaired = set()  # ports that lost packets
        self.cuts = []  # a network, and the nodes on one side of a partition
        self.resolver_silent = False
        self.outages = collections.defaultdict(list)  # by port: from and until when it was dead
        self.dropped = 0  # packets, as the switches counted them
        self.drops_counted = True  # no others were lost
        self.drops_knowable = True  # and every daemon was there to learn of them, and to write it down

    def parted(self, node, peer, network):
        return ({(node, network), (peer, network)} & self.impaired
                or any(cut == network and (node in side) != (peer in side) for cut, side in self.cuts))

    def may_lose(self, node, peer, network):
        """A partition moves its nodes one by one, which parts even those that end up together."""
        return self.parted(node, peer, network) or any(
            cut == network and {node, peer} <= side for cut, side in self.cuts)

    def may_blame(self, node, rail):
        """A sound port is one that has no fault, and reaches most of the peers that it can hear."""
        peers = self.graph[node, rail]
        missed = sum(bool(self.parted(node, peer, rail)) for peer in peers)
        reached = sum(peer not in self.away and not self.parted(node, peer, rail) for peer in peers)
        return (node, rail) in self.impaired or (missed > 0 and missed >= reached)

    def may_miss(self, asker, node):
        return bool({asker, node} & self.away or self.parted(asker, node, CONTROL))

    def control_failed(self):
        return any(network == CONTROL for _, network in self.impaired) or any(
            network == CONTROL for network, _ in self.cuts)


class Truth:
    def __init__(self):
        self.episodes = []

    def during(self, from_ns, until_ns, memory_ns=MEMORY_NS):
        return [episode for episode in self.episodes
                if episode.start_ns <= until_ns and from_ns <= episode.end_ns + memory_ns]

    def dead_for_ns(self, port, from_ns, until_ns):
        """How long it had been dead at from_ns, if it stayed so until until_ns."""
        return max((from_ns - began_ns for episode in self.during(from_ns, until_ns, 0)
                    for began_ns, ended_ns in episode.outages[port] if until_ns < ended_ns), default=0)
