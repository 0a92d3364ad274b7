# SPDX-License-Identifier: BSD-3-Clause
"""The journal of a routed fabric that does not exist: `route` and `edge` records, with planted loss."""

import random
from ipaddress import ip_address

from lab.made_journal import START_NS, WINDOW_NS, line

PATHS, EXCHANGES = 8, 100


class MadeFabric:
    """A switch is (role, rail, number). Pods have `spines` each, and a column of them has `cores`."""

    def __init__(self, leaves, spines, hosts_per_leaf=2, rails=1, pods=1, cores=0, peers=4, seed=1):
        self.leaves, self.spines, self.pods, self.cores = leaves, spines, pods, cores
        self.hosts_per_leaf, self.rails = hosts_per_leaf, rails
        self.chance, self.cables, self.addresses = random.Random(seed), {}, {}
        hosts = leaves * hosts_per_leaf
        pairs = {(a, b) for a in range(hosts) for b in self.chance.sample(range(hosts), peers) if a != b}
        self.edges = [(rail, a, b) for rail in range(rails) for a, b in sorted(pairs)
                      if a < b or (b, a) not in pairs]
        self.routes = {(rail, *ends): [self._route(rail, *ends) for _ in range(PATHS)]
                       for rail, a, b in self.edges for ends in ((a, b), (b, a))}

    def _route(self, rail, src, dst):
        first, last = (("leaf", rail, host // self.hosts_per_leaf) for host in (src, dst))
        column = self.chance.randrange(self.spines)
        up, down = (("spine", rail, leaf[2] * self.pods // self.leaves * self.spines + column)
                    for leaf in (first, last))
        if first == last or up == down:
            return [first] if first == last else [first, up, last]
        core = "core", rail, column * self.cores + self.chance.randrange(self.cores)
        return [first, up, core, down, last]

    def _entry(self, near, far):
        """The far end's address, on a /31."""
        cable = self.cables.setdefault(frozenset((near, far)), len(self.cables))
        address = str(ip_address("10.128.0.0") + 2 * cable + (far > near))
        self.addresses.setdefault(far, address)
        return address

    def route_lines(self, at_ns=START_NS):
        for (rail, src, dst), routes in self.routes.items():
            own, peer = (ip_address(f"10.{rail}.0.0") + 4 * host for host in (src, dst))
            yield line("route", at_ns, src=f"n{src}", t_ns=at_ns, dst=f"n{dst}", src_port=f"udp:eth{rail}",
                       dst_port=f"udp:eth{rail}", rail=str(rail), src_address=str(own + 2),
                       dst_address=str(peer + 2), dst_udp_port=5000,
                       paths=[{"src_udp_port": 40000 + number,
                               "hops": [str(own + 1), *map(self._entry, route, route[1:])]}
                              for number, route in enumerate(routes)])

    def _lost(self, rail, src, dst, path, losses):
        route = [("host", rail, src), *self.routes[rail, src, dst][path], ("host", rail, dst)]
        return round(3 * EXCHANGES * max(losses.get(place, 0) for place in (*route, *zip(route, route[1:]))))

    def window_lines(self, window, losses):
        """`losses` has ratios under a third, for switches, ("host", rail, number), and pairs of those."""
        begin_ns = START_NS + window * WINDOW_NS
        rtt = dict.fromkeys(("min", "p50", "p99", "max"), 9000)
        for rail, a, b in self.edges:
            lost = [(self._lost(rail, a, b, path, losses), self._lost(rail, b, a, path, losses))
                    for path in range(PATHS)]
            paths = [{"sent": EXCHANGES, "completed": EXCHANGES - max(ways), "lost_forward": ways[0],
                      "lost_backward": ways[1], "rtt_ns": rtt} for ways in lost]
            sums = {key: sum(path[key] for path in paths) for key in paths[0] if key != "rtt_ns"}
            yield line("edge", begin_ns + WINDOW_NS, src=f"n{a}", dst=f"n{b}", src_port=f"udp:eth{rail}",
                       dst_port=f"udp:eth{rail}", start_ns=begin_ns, end_ns=begin_ns + WINDOW_NS,
                       t_ns=begin_ns, **sums, rtt_ns=rtt, paths=paths)

    def journal(self, *windows):
        """Takes each window's losses."""
        return b"".join([*self.route_lines(), *(text for number, losses in enumerate(windows)
                                                for text in self.window_lines(number, losses))])

    def names(self, name=lambda role, rail, number: f"{role}{rail}-{number}"):
        """A file for --fabric, once there is a journal."""
        return "".join(f"{name(*switch)} {address}\n" for switch, address in self.addresses.items())
