# SPDX-License-Identifier: BSD-3-Clause
"""Hosts as Sonde finds them in a cluster: a management network on eth0, and rails on eth1, eth2, ..."""

import json
import re
import subprocess
import sys
from ipaddress import ip_address

from lab.programs import wait_for

MANAGEMENT = 0


class Dropper:
    """Drops what a switch forwards, and counts all but large probes. A match is in the words of nft(8)."""

    def __init__(self, switch, family):
        self.switch, self.table = switch, f"{family} faults"
        switch.nft(f"table {self.table} {{ counter dropped {{}}; "
                   "chain discard { meta length < 1000 counter name dropped; drop; }; "
                   "chain forward { type filter hook forward priority 0; }; }")

    def drop(self, *matches):
        """Returns the rules, for mend()."""
        rules = "\n".join(f"add rule {self.table} forward {match} jump discard"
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


# Fills a queue without overflowing it: a send blocks while the socket's buffer is in the queue.
FLOOD = """
import os, signal, socket, sys, threading
signal.alarm(600)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
flood = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
flood.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 20000)
while True:
    flood.sendto(bytes(1200), (sys.argv[1], 9))
"""

ANNOUNCE = """
import socket, sys
def field(kind, value):
    return (kind << 9 | len(value)).to_bytes(2, "big") + value
for interface in sys.argv[3:]:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind((interface, 0))
        port.send(bytes.fromhex("0180c200000e") + port.getsockname()[4] + bytes.fromhex("88cc")
                  + field(1, bytes.fromhex("04" + sys.argv[1])) + field(2, bytes([5]) + interface.encode())
                  + field(3, bytes([0, 120])) + field(5, sys.argv[2].encode()) + field(0, b""))
"""


def announce(switch, chassis, name, interfaces):
    """One LLDP frame on each of these interfaces. The chassis is a number."""
    switch.run(sys.executable, "-S", "-c", ANNOUNCE, f"02{chassis:010x}", name, *interfaces)


class LeafSpine:
    """Routers that hash each 5-tuple onto an uplink, under Linux's own ICMP limit.

    On the first rail, host N is 10.78.N.2 (or fd00:78:N::2) on port hN of leaf N // hosts_per_leaf.
    A leaf reaches its spine S through sS, and a spine reaches leaf L through lL. `leaves` and `spines`
    list the routers rail by rail, and the methods take places in those lists. A rail has its own
    spines unless they are shared. With pods, each has `spines` of its own, and `cores` routers join
    the pods' first spines, as many their second, and so on.
    """

    def __init__(self, network, leaves, spines, hosts_per_leaf, rails=1, ipv6=False, shared_spines=False,
                 pods=1, cores=0, icmp_limit=True):
        self.network, self.ipv6, self.icmp_limit = network, ipv6, icmp_limit
        self.hosts_per_leaf, self.leaves_per_rail, self.rails = hosts_per_leaf, leaves, rails
        self.hosts = [network.host() for _ in range(leaves * hosts_per_leaf)]
        self.management = network.switch(self.hosts, MANAGEMENT)
        self.ports = port_options(rails)
        self.family = "ip6" if ipv6 else "ip"
        self.addresses = {}  # of each router
        self.ends = {}  # (from, to): the interface that sends, and the address that receives
        self._commands, self._cables, self._floods, self._plugged = {}, {}, [], {}
        planes = 1 if shared_spines else rails
        self.leaves = [self._router() for _ in range(rails * leaves)]
        self.spines = [self._router() for _ in range(planes * pods * spines)]
        self.cores = [self._router() for _ in range(planes * spines * cores)]

        for number in range(len(self.leaves)):
            pod = number // leaves % planes * pods + number % leaves * pods // leaves
            self._join_leaf(number, self.spines[pod * spines:][:spines])
        for number in range(len(self.spines) if cores else 0):
            column = number // (pods * spines) * spines + number % spines
            self._join_spine(number, self.cores[column * cores:][:cores])
        for batches in (self._cables, self._commands):
            for router, lines in batches.items():
                router.ip(*lines)
        self.droppers = {router: Dropper(router, self.family) for router in self.addresses}

    def _router(self):
        router = self.network.host()
        self.addresses[router] = []
        # Policy 3 hashes the fields named, as a switch does; policy 1 would take the sender's own hash.
        settings = [f"net.{ip}.fib_multipath_hash_{setting}" for ip in ("ipv4", "ipv6")
                    for setting in ("policy=3", "fields=0x37")]
        if not self.icmp_limit:
            settings += ["net.ipv4.icmp_ratemask=0", "net.ipv6.icmp.ratelimit=0"]
        router.run("sysctl", "-qe", *settings, "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1",
                   "net.ipv6.conf.default.accept_dad=0", "net.ipv4.icmp_errors_use_inbound_ifaddr=1",
                   f"net.ipv4.fib_multipath_hash_seed={len(self.addresses)}")
        return router

    def _ip(self, second, third, last):
        text = f"fd00:{second}:{third}::{last:x}" if self.ipv6 else f"10.{second}.{third}.{last}"
        return str(ip_address(text))

    def address(self, host, rail=1, last=2):
        """Of a host's port, or with last=1 of its gateway."""
        return self._ip(78 if rail == 1 else 79 + rail, host, last)

    def _subnet(self, host, rail, last=0):
        return f"{self.address(host, rail, last)}/{64 if self.ipv6 else 24}"

    def _everywhere(self):
        return "fd00::/16" if self.ipv6 else "10.64.0.0/10"

    def _add_address(self, address, interface):
        return f"addr add {address} dev {interface}" + " nodad" * self.ipv6

    def _later(self, router, *lines):
        self._commands.setdefault(router, []).extend(lines)

    def _cable(self, a, a_interface, b, b_interface):
        self._cables.setdefault(a, []).append(
            f"link add {a_interface} type veth peer name {b_interface} netns {b.namespace}")

    def under(self, leaf):
        first = leaf % self.leaves_per_rail * self.hosts_per_leaf
        return range(first, first + self.hosts_per_leaf)

    def leaf_of(self, host, rail=1):
        return (rail - 1) * self.leaves_per_rail + host // self.hosts_per_leaf

    def _leaf_side(self, host, rail):
        return [f"link set h{host} address 02:00:00:00:{rail:02x}:{host:02x} up",
                self._add_address(self._subnet(host, rail, 1), f"h{host}")]

    def _host_side(self, host, rail, interface):
        return [self._add_address(self._subnet(host, rail, 2), interface), f"link set {interface} up",
                f"route add {self._everywhere()} via {self.address(host, rail, 1)} dev {interface} "
                f"metric {interface[3:]}"]

    def _subnets(self, leaf):
        return [self._subnet(host, 1 + leaf // self.leaves_per_rail) for host in self.under(leaf)]

    def _join_upwards(self, lower, uppers, letter, name, block, subnets):
        hops = []
        for place, upper in enumerate(uppers):
            up, down = self._ip(*block, 2 * place), self._ip(*block, 2 * place + 1)
            self._cable(lower, f"{letter}{place}", upper, name)
            for near, interface, address, far, far_address in ((lower, f"{letter}{place}", down, upper, up),
                                                               (upper, name, up, lower, down)):
                self._later(near, self._add_address(f"{address}/{127 if self.ipv6 else 31}", interface),
                            f"link set {interface} up")
                self.addresses[near].append(address)
                self.ends[near, far] = interface, far_address
            self._later(upper, *(f"route add {subnet} via {down}" for subnet in subnets))
            hops.append(f"nexthop via {up}")
        self._later(lower, f"route add {self._everywhere()} {' '.join(hops)}")

    def _join_leaf(self, number, spines):
        leaf, rail = self.leaves[number], 1 + number // self.leaves_per_rail
        for host in self.under(number):
            self._cable(leaf, f"h{host}", self.hosts[host], f"eth{rail}")
            self._later(leaf, *self._leaf_side(host, rail))
            self._later(self.hosts[host], *self._host_side(host, rail, f"eth{rail}"))
            self.addresses[leaf].append(self.address(host, rail, 1))
        self._join_upwards(leaf, spines, "s", f"l{number}", (79, number), self._subnets(number))

    def _join_spine(self, number, cores):
        spine = self.spines[number]
        subnets = [subnet for place, leaf in enumerate(self.leaves) if (leaf, spine) in self.ends
                   for subnet in self._subnets(place)]
        self._join_upwards(spine, cores, "c", f"s{number}", (80, number), subnets)

    def is_mapped_by(self, daemon):
        found = daemon.query("map")
        return len(found.get("links", ())) == len(self.ends) and not found["gaps"]

    def link_addresses(self, leaf, spine):
        """Of the leaf's end and the spine's."""
        lower, upper = self.leaves[leaf], self.spines[spine]
        return self.ends[upper, lower][1], self.ends[lower, upper][1]

    def _directions(self, leaf, spine, direction):
        up = self.leaves[leaf], self.spines[spine]
        return {"up": [up], "down": [up[::-1]], "both": [up, up[::-1]]}[direction]

    def drop_on(self, near, far, match=""):
        """On the directed link between any two routers. ICMP is dropped like all else."""
        return self.droppers[near].drop(f'oifname "{self.ends[near, far][0]}" {match}')

    def lose(self, leaf, spine, ratio, direction="up"):
        for near, far in self._directions(leaf, spine, direction):
            self.drop_on(near, far, f"numgen random mod 100000 < {round(ratio * 100000)}" * (ratio < 1))

    def swallow_large(self, leaf, spine):
        """An MTU black hole: no ICMP message tells of it."""
        for near, far in self._directions(leaf, spine, "both"):
            self.drop_on(near, far, "meta length > 1000")

    def congest(self, leaf, spine, direction="up"):
        """A standing queue of about 10 to 20 ms, which drops nothing."""
        for near, far in self._directions(leaf, spine, direction):
            interface, address = self.ends[near, far]
            far.nft("table inet sink { chain input { type filter hook input priority 0; "
                    "udp dport 9 drop; }; }")
            near.run("tc", "qdisc", "add", "dev", interface, "root", "tbf", "rate", "8mbit", "burst", "2000",
                     "limit", "1000000")
            flood = subprocess.Popen([*near.prefix, sys.executable, "-S", "-c", FLOOD, address],
                                     stdin=subprocess.PIPE)
            self._floods.append((flood, near, interface))

    def route_over(self, leaf, spines):
        """The leaf sends over only these of its uplinks, which moves flows among them all."""
        hops = (f"nexthop via {self.link_addresses(leaf, spine)[1]}" for spine in spines)
        self.leaves[leaf].ip(f"route replace {self._everywhere()} {' '.join(hops)}")

    def cut_uplinks(self, leaf):
        self.droppers[self.leaves[leaf]].drop('iifname "s*"', 'oifname "s*"')

    def swallow(self, spine):
        self.droppers[self.spines[spine]].drop("")

    def _on_time_exceeded(self, router, action):
        router.nft(f"table {self.family} answers {{ chain output {{ type filter hook output priority 0; "
                   f"{'icmpv6' if self.ipv6 else 'icmp'} type time-exceeded {action}; }}; }}")

    def silence(self, router):
        """For good: mend() leaves it so."""
        self._on_time_exceeded(router, "drop")

    def answer_from_loopback(self, router):
        """For good. Returns the address."""
        address = self._ip(127, 0, 1 + list(self.addresses).index(router))
        router.ip(f"addr add {address} dev lo")
        self._on_time_exceeded(router, f"{self.family} saddr set {address}")
        self.addresses[router].append(address)
        return address

    def swap_cables(self, host, rails=(1, 2), readdress=False):
        """Two ports of a host change leaves; a second call changes them back.

        The ports keep their addresses, which then do not work, unless they take their new leaves'
        as they would from DHCP.
        """
        a, b = (self.leaves[self.leaf_of(host, rail)] for rail in rails)
        a.ip(f"link set h{host} down", f"link set h{host} name moved netns {b.namespace}")
        b.ip(f"link set h{host} netns {a.namespace}", f"link set moved name h{host}",
             *self._leaf_side(host, rails[1]))
        a.ip(*self._leaf_side(host, rails[0]))
        undone = self._plugged.pop((host, rails), None) is not None
        if not undone:
            self._plugged[host, rails] = readdress
        if readdress:
            interfaces = [f"eth{rail}" for rail in rails]
            for interface in interfaces:
                self.hosts[host].ip(f"route del {self._everywhere()} dev {interface}",
                                    f"addr flush dev {interface} scope global")
            for rail, interface in zip(rails if undone else rails[::-1], interfaces):
                self.hosts[host].ip(*self._host_side(host, rail, interface))

    def mend(self):
        for dropper in self.droppers.values():
            dropper.mend()
        for flood, router, interface in self._floods:
            flood.stdin.close()
            flood.wait(30)
            # What is still in the queue would go with it.
            wait_for("empty queue", lambda: json.loads(router.run(
                "tc", "-s", "-j", "qdisc", "show", "dev", interface).stdout)[0]["qlen"] == 0, interval=0.01)
            router.run("tc", "qdisc", "del", "dev", interface, "root")
        self._floods.clear()
        for (host, rails), readdress in list(self._plugged.items()):
            self.swap_cables(host, rails, readdress)
