# SPDX-License-Identifier: BSD-3-Clause
"""A rack to accept: hosts on one bridge, whose veth links call themselves 10 Gb/s."""

import json

from lab.fabrics import Rails
from lab.programs import wait_for

TCP_PAYLOAD_SHARE = 1448 / 1514  # of a full frame, which is what tbf counts


def shape(host, interface, mbps, queue="50ms"):
    host.run("tc", "qdisc", "replace", "dev", interface, "root", "tbf", "rate", f"{mbps}mbit",
             "burst", "32k", "latency", queue)


def wait_healthy(daemons):
    for daemon in daemons:
        wait_for("the roster", lambda: list(daemon.query("members")["states"].values()).count("active")
                 == len(daemons))
        wait_for("healthy ports", lambda: {port["health"] for port in daemon.telemetry()["ports"]}
                 == {"healthy"})
    return daemons


class Rack:
    def __init__(self, fleet, network, hosts, *arguments, rails=1, start=True):
        fabric = Rails(network, hosts, rails)
        self.hosts, self.switch = fabric.hosts, fabric.switches[1]
        self.daemons = fleet.on_hosts(self.hosts, *fabric.ports, "--allow-bandwidth", *arguments, start=start)
        if start:
            wait_healthy(self.daemons)

    def shape_sending(self, host, mbps, **options):
        shape(self.hosts[host], "eth1", mbps, **options)

    def shape_receiving(self, host, mbps, **options):
        shape(self.switch, f"p{host}", mbps, **options)

    def test(self, *words, status=0):
        """No round trip on a busy machine counts as slow."""
        done = self.daemons[0].sonde("matrix", "--bandwidth", "--json", "--threshold", "1s", *words,
                                     status=None)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def tcp_sockets(self):
        """Those on the rail, listening or not."""
        return [line for host in self.hosts for line in host.run("ss", "-Htan", "src", "10.77.1.0/24").stdout
                .splitlines()]


def cells_by_pair(result):
    return {cell["src"] + cell["dst"]: cell for cell in result["cells"]}


def faults_of(result):
    return [(fault["kind"], fault["scope"], fault["node"], fault["direction"], fault["certain"])
            for fault in result["faults"]]
