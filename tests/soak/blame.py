# SPDX-License-Identifier: BSD-3-Clause
"""Whether a finding names what was injected.

A place is a node's name, a port, or the set of a link's two routers or of a switch's one.
"""

import re

from soak.cluster import RAILS

HOST_KINDS = ("stalled", "unreachable")
# While an outage begins or ends, only some of a span's packets are lost.
SHOWS_AS = {"dead": ("dead", "lossy"), "lossy": ("lossy",), "slow": ("slow",), "mtu": ("mtu",)}


def rail_of(port):
    return int(port.removeprefix("udp:eth"))


class Blame:
    def __init__(self, fabric, truth):
        self.truth = truth
        self.routers = {address: router for router, addresses in fabric.addresses.items()
                        for address in addresses}

    def _routers_in(self, text):
        """Switches are named after one of their addresses."""
        return frozenset(self.routers.get(address) for address in re.findall(r"\d+(?:\.\d+){3}", text))

    def place(self, fault):
        if fault["scope"] in ("link", "switch"):
            return self._routers_in(" ".join([fault["summary"], *fault["addresses"]]))
        if fault["scope"] == "port":
            return fault["node"], rail_of(fault["port"])
        return fault["node"] if fault["scope"] == "host" else None

    def places(self, fault):
        """All that it tells the operator to check."""
        return [self.place(fault), *map(self._routers_in, fault["alternatives"])]

    def _follows_from(self, fault, episode, asker):
        kind, scope, node, peer = (fault[field] for field in ("kind", "scope", "node", "peer"))
        if kind == "overloaded":
            return node in episode.busy
        if episode.resolver_silent and "the resolver does not answer" in fault["evidence"]:
            return True
        if kind in HOST_KINDS:
            if asker in (None, node):
                return node in episode.away or episode.control_failed()
            return episode.may_miss(asker, node)
        damage = [each for each in episode.damage if kind in SHOWS_AS[each.kind]]
        impaired = episode.impaired if kind in SHOWS_AS["dead"] else set()
        if any(each.covers(place) for each in damage for place in self.places(fault)
               if isinstance(place, frozenset)):
            return True
        # Hosts that are cut off from the others lack their routes, and can name only the link's end.
        if scope == "switch" and fault["summary"].startswith("some paths through") and not fault["certain"]:
            return episode.control_failed() and any(self.place(fault) < each.place for each in damage)
        if scope == "host":
            return all((node, rail) in impaired for rail in RAILS)
        if scope not in ("port", "pair", "path"):
            return False
        rail = rail_of(fault["port"])
        if {(node, rail), (peer, rail)} & impaired:
            return True
        # With only some hosts' reports, a leaf that is cut off shows as the dead pairs across the cut.
        if kind == "dead" and episode.control_failed() and (
                episode.parted(node, peer, rail) if scope == "pair"
                else not fault["certain"] and episode.is_cut_off(node, rail)):
            return True
        # Paths that cross a bad link are bad, though that does not say where.
        return scope == "path" and any(each.lies_between(node, other, rail) for each in damage
                                       for other in ([peer] if peer else episode.graph[node, rail]))

    def _may_flap(self, fault, from_ns, until_ns):
        if fault["scope"] == "host":
            places = [(fault["node"], rail) for rail in RAILS]
        else:
            places = [(each["node"], rail_of(each["port"])) for each in fault["members"]]
        return all(place and self.truth.may_hold(place, from_ns, until_ns)
                   for place in places or [self.place(fault)])

    def is_founded(self, fault, from_ns, until_ns, asker=None):
        if fault["kind"] == "flapping":
            return self._may_flap(fault, from_ns, until_ns)
        return any(self._follows_from(fault, episode, asker)
                   for episode in self.truth.during(from_ns, until_ns))
