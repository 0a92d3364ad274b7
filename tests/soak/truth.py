# SPDX-License-Identifier: BSD-3-Clause
"""What was injected, and so what a daemon may say. A port is a node's name and a network's number."""

import collections
import math
from typing import NamedTuple

from soak.cluster import CONTROL, HOSTS_PER_LEAF, LEAVES, raw_ns

# Evidence outlasts its cause: ten seconds of counts, and the time that they take to settle.
MEMORY_NS = 12 * 10**9
# A daemon tries this often to open a closed port, and what is sent to it meanwhile is lost.
REOPEN_NS = 10**9
# Two probes of three and the whole reply. If all three are dropped, there is no reply.
EXCHANGE_DROPS_MAX = 5
# The defaults of --flap-drops, --flap-window and --flap-daily-drops.
FLAP_DROPS, FLAP_WINDOW_NS, FLAP_DAILY_DROPS = 3, 600 * 10**9, 5


def leaf_of(node, rail):
    return (rail - 1) * LEAVES + int(node[1:]) // HOSTS_PER_LEAF


class Damage(NamedTuple):
    """A fault of a link or a switch."""

    kind: str
    place: frozenset  # of two routers, or one
    rail: int
    leaf: int  # None for a spine

    def lies_between(self, node, peer, rail):
        leaves = {leaf_of(node, rail), leaf_of(peer, rail)}
        return rail == self.rail and len(leaves) == 2 and self.leaf in (None, *leaves)

    def covers(self, place):
        """A leaf is cut off by the death of all its uplinks, so each of them is at fault too."""
        return place == self.place or (self.leaf is not None and self.place < place)


class Episode:
    """Faults that come together, from the first one's beginning until the fleet has recovered."""

    def __init__(self, graph):
        self.graph = graph  # each port's peers
        self.start_ns, self.end_ns, self.recovered_ns = raw_ns(), math.inf, math.inf
        self.away = set()  # nodes that were killed, stopped or starved
        self.ended = set()  # those whose daemon was killed, or left in good order
        self.forgotten = 0
        self.damage = []
        self.due = []  # what should be named: a kind, a place, and from and until when
        self.counts_before = {}  # of the routers that drop
        self.busy = set()  # those that may be called overloaded
        self.impaired = set()  # ports that lost packets
        self.closed = set()  # those whose interface was set down, which closes a port
        self.cuts = []  # a network, and the nodes on one side of a partition
        self.resolver_silent = False
        self.outages = collections.defaultdict(list)  # by port: from and until when it was dead
        self.dropped = 0  # packets, as the switches counted them
        self.drops_counted = True  # no others were lost
        self.drops_knowable = True  # and every daemon was there to learn of them, and to write it down

    def parted(self, node, peer, network):
        return ({(node, network), (peer, network)} & self.impaired
                or any(cut == network and (node in side) != (peer in side) for cut, side in self.cuts))

    def is_cut_off(self, node, rail):
        return any(cut == rail and node in side for cut, side in self.cuts)

    def may_lose(self, node, peer, network):
        return self.parted(node, peer, network) or any(
            each.lies_between(node, peer, network) for each in self.damage if each.kind != "mtu")

    def may_blame(self, node, rail):
        """A sound port is one that has no fault, and reaches most of the peers that it can hear."""
        peers = self.graph[node, rail]
        missed = sum(bool(self.parted(node, peer, rail)) for peer in peers)
        reached = sum(not self.parted(node, peer, rail) for peer in peers - self.away - self.ended)
        # Health puts up with one bad uplink in four, and no more.
        is_beset = sum(each.rail == rail for each in self.damage) > 1
        return (node, rail) in self.impaired or (missed > 0 and missed >= reached) or is_beset

    def most_drops(self, place):
        """Of a port or a link. Probes cannot tell a port's outage from that of its leaf."""
        if isinstance(place, frozenset):
            return sum(each.kind == "dead" and each.place == place for each in self.damage)
        return len(self.outages[place]) + self.is_cut_off(*place)

    def fits_losses(self, lost, unconfirmed):
        """A control fault changes the graph, and an edge that ends leaves its last exchanges unconfirmed."""
        if not self.drops_counted:
            return True
        unknown = EXCHANGE_DROPS_MAX * unconfirmed * self.control_failed()
        return lost <= self.dropped and (lost >= self.dropped - unknown or not self.drops_knowable)

    def hides(self, place):
        """Whether something else may keep the fault at this place from being named."""
        others = {each.place for each in self.damage} | self.impaired | self.away
        return self.control_failed() or bool(others - {place})

    def may_miss(self, asker, node):
        """A node that leaves while the management network fails may not get the word out."""
        return bool({asker, node} & self.away or self.parted(asker, node, CONTROL)
                    or (node in self.ended and self.control_failed()))

    def control_failed(self):
        return any(network == CONTROL for _, network in self.impaired) or any(
            network == CONTROL for network, _ in self.cuts)


class Truth:
    def __init__(self):
        self.episodes = []
        self.cleared_ns = collections.defaultdict(list)  # by port or link: when its hold was cleared

    def may_hold(self, place, from_ns, until_ns):
        """Whether it had dropped often enough since it was last cleared. A drop may be counted late."""
        since_ns = max((at_ns for at_ns in self.cleared_ns[place] if at_ns + MEMORY_NS < from_ns), default=0)
        drops = [each for each in self.during(since_ns, until_ns) for _ in range(each.most_drops(place))]
        return len(drops) >= FLAP_DAILY_DROPS or any(
            last.start_ns - first.end_ns <= FLAP_WINDOW_NS + MEMORY_NS
            for first, last in zip(drops, drops[FLAP_DROPS - 1:]))

    def during(self, from_ns, until_ns, memory_ns=MEMORY_NS):
        return [episode for episode in self.episodes
                if episode.start_ns <= until_ns and from_ns <= episode.end_ns + memory_ns]

    def causes_of_loss(self, node, peer, rail, from_ns, until_ns):
        ends = {(node, rail), (peer, rail)}
        return [episode for episode in self.during(from_ns, until_ns, REOPEN_NS)
                if episode.may_lose(node, peer, rail)
                and (from_ns <= episode.end_ns or ends & episode.closed)]

    def dead_for_ns(self, port, from_ns, until_ns):
        """How long it had been dead at from_ns, if it stayed so until until_ns."""
        return max((from_ns - began_ns for episode in self.during(from_ns, until_ns, 0)
                    for began_ns, ended_ns in episode.outages[port] if until_ns < ended_ns), default=0)
