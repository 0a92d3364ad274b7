# SPDX-License-Identifier: BSD-3-Clause
"""Test hosts in network namespaces of their own. Nothing here touches the machine's network."""

import itertools
import os

from lab.programs import run

_serial = itertools.count()


class Host:
    def __init__(self):
        self.namespace = f"sonde-{os.getpid()}-{next(_serial)}"
        self.prefix = ["ip", "netns", "exec", self.namespace]
        self.address = None
        run("ip", "netns", "add", self.namespace)

    def run(self, *command, **options):
        return run(*self.prefix, *command, **options)

    def ip(self, *lines):
        return run("ip", "-n", self.namespace, "-batch", "-", input="\n".join(lines)).stdout

    def nft(self, rules):
        self.run("nft", "-f", "-", input=rules)

    def bring_up(self, interface, address):
        self.ip(f"addr add {address} dev {interface}", f"link set {interface} up")
        self.address = self.address or address.split("/")[0]


class Network:
    """A context manager that removes every namespace made through it."""

    def __init__(self):
        self.hosts = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            run("ip", "netns", "del", host.namespace, status=None)

    def host(self):
        self.hosts.append(Host())
        self.hosts[-1].ip("link set lo up")
        return self.hosts[-1]

    @staticmethod
    def cable(a, a_interface, b, b_interface):
        a.ip(f"link add {a_interface} type veth peer name {b_interface} netns {b.namespace}")

    def pair(self):
        """Two hosts, 10.77.0.1 and 10.77.0.2, whose eth0 are the ends of one veth."""
        a, b = self.host(), self.host()
        self.cable(a, "eth0", b, "eth0")
        a.bring_up("eth0", "10.77.0.1/24")
        b.bring_up("eth0", "10.77.0.2/24")
        return a, b

    def switch(self, hosts, rail=0):
        """Joins ethRAIL of each host, as 10.77.RAIL.(N+1), to port pN of a new bridge's host."""
        switch = self.host()
        switch.ip("link add br0 type bridge", "link set br0 up")
        for index, host in enumerate(hosts):
            self.cable(switch, f"p{index}", host, f"eth{rail}")
            switch.ip(f"link set p{index} master br0 up")
            host.bring_up(f"eth{rail}", f"10.77.{rail}.{index + 1}/24")
        return switch
