# SPDX-License-Identifier: BSD-3-Clause
"""Hosts as Sonde finds them in a cluster: a management network on eth0, and rails on eth1, eth2, ..."""

import json
import re

MANAGEMENT = 0


class Dropper:
    """Drops what a switch forwards, and counts it. A match is in the words of nft(8)."""

    def __init__(self, switch, family):
        self.switch, self.table = switch, f"{family} faults"
        switch.nft(f"table {self.table} {{ counter dropped {{}}; "
                   "chain forward { type filter hook forward priority 0; }; }")

    def drop(self, *matches):
        """Returns the rules, for mend()."""
        rules = "\n".join(f"add rule {self.table} forward {match} counter name dropped drop"
                          for match in matches)
        return re.findall(r"# handle (\d+)", self.switch.run("nft", "-eaf", "-", input=rules).stdout)

    def mend(self, rules=None):
        """All of them, unless some are given."""
        self.switch.nft(f"flush chain {self.table} forward" if rules is None else "\n".join(
            f"delete rule {self.table} forward handle {rule}" for rule in rules))

    def count(self):
        listed = self.switch.run("nft", "-j", f"list counter {self.table} dropped").stdout
        return json.loads(listed)["nftables"][-1]["counter"]["packets"]


def port_options(rails):
    return [f"--port=udp:eth{rail}" for rail in range(1, rails + 1)]


class Rails:
    """A bridge for each network, with host N on its port pN."""

    def __init__(self, network, hosts, rails):
        self.hosts = [network.host() for _ in range(hosts)]
        self.switches = [network.switch(self.hosts, number) for number in range(1 + rails)]
        self.droppers = [Dropper(switch, "bridge") for switch in self.switches]
        self.ports = port_options(rails)

    def blackhole(self, host, number):
        """The link stays up."""
        self.droppers[number].drop(f'iifname "p{host}"', f'oifname "p{host}"')

    def mend(self):
        for dropper in self.droppers:
            dropper.mend()


class LeafSpine:
    """One rail of routers that hash each 5-tuple onto a spine.

    Host N is 10.78.N.2 on port hN of leaf N // hosts_per_leaf. A leaf reaches spine S through sS,
    and a spine reaches leaf L through lL.
    """

    def __init__(self, network, leaves, spines, hosts_per_leaf):
        self.hosts = [network.host() for _ in range(leaves * hosts_per_leaf)]
        self.management = network.switch(self.hosts, MANAGEMENT)
        self.leaves = [self._router(network, 1 + number) for number in range(leaves)]
        self.spines = [self._router(network, 101 + number) for number in range(spines)]
        self.hosts_per_leaf, self.ports = hosts_per_leaf, port_options(1)
        for number, leaf in enumerate(self.leaves):
            self._join_hosts(network, number, leaf)
            self._join_spines(network, number, leaf)
        self.droppers = {router: Dropper(router, "ip") for router in self.leaves + self.spines}

    @staticmethod
    def _router(network, seed):
        router = network.host()
        # Policy 3 hashes the fields named, as a switch does; policy 1 would take the sender's own hash.
        router.run("sysctl", "-qe", "net.ipv4.ip_forward=1", "net.ipv4.fib_multipath_hash_policy=3",
                   "net.ipv4.fib_multipath_hash_fields=0x37", f"net.ipv4.fib_multipath_hash_seed={seed}",
                   "net.ipv4.icmp_errors_use_inbound_ifaddr=1")
        return router

    def under(self, leaf):
        return range(leaf * self.hosts_per_leaf, (leaf + 1) * self.hosts_per_leaf)

    def _join_hosts(self, network, number, leaf):
        for index in self.under(number):
            network.cable(leaf, f"h{index}", self.hosts[index], "eth1")
            leaf.bring_up(f"h{index}", f"10.78.{index}.1/24")
            self.hosts[index].bring_up("eth1", f"10.78.{index}.2/24")
            self.hosts[index].ip(f"route add 10.78.0.0/16 via 10.78.{index}.1")

    def _join_spines(self, network, number, leaf):
        hops = []
        for place, spine in enumerate(self.spines):
            up, down = f"10.79.{number}.{2 * place}", f"10.79.{number}.{2 * place + 1}"
            network.cable(leaf, f"s{place}", spine, f"l{number}")
            leaf.bring_up(f"s{place}", f"{down}/31")
            spine.bring_up(f"l{number}", f"{up}/31")
            spine.ip(*(f"route add 10.78.{index}.0/24 via {down}" for index in self.under(number)))
            hops.append(f"nexthop via {up}")
        leaf.ip(f"route add 10.78.0.0/16 {' '.join(hops)}")

    def cut_uplinks(self, leaf):
        self.droppers[self.leaves[leaf]].drop('iifname "s*"', 'oifname "s*"')

    def swallow(self, spine):
        self.droppers[self.spines[spine]].drop("")

    def mend(self):
        for dropper in self.droppers.values():
            dropper.mend()
