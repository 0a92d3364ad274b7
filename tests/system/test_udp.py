# SPDX-License-Identifier: BSD-3-Clause
"""The udp transport under real daemons, between network namespaces."""

import csv
import json
import shutil

import pytest

from lab import daemon as daemons
from lab.edges import port_of, true_edge, wait_port
from lab.programs import BUILD, wait_for

QUICK = ("--window", "250ms")
KERNEL = ("kernel",) * 4
NOBODY = 65534


@pytest.mark.parametrize("addresses", [("fd77::1", "fd77::2"), ("fe80::1", "fe80::2")])
def test_ipv6(network, fleet, addresses):
    hosts = network.pair()
    network.cable(hosts[0], "eth1", hosts[1], "eth1")
    for host, address in zip(hosts, addresses):
        host.ip("link set eth1 addrgenmode none")
        host.bring_up("eth1", f"{address}/64 nodad")
    fleet.on_hosts(hosts, "--port", "udp:eth1", *QUICK)
    true_edge(fleet, stamps=KERNEL)


def test_ipv4_as_nobody(network, fleet, monkeypatch):
    # The build folder may lie where nobody cannot reach.
    shutil.copy(BUILD / "sonded", fleet.folder)
    monkeypatch.setattr(daemons, "BUILD", fleet.folder)
    shutil.chown(fleet.key, NOBODY)
    for daemon in fleet.on_hosts(network.pair(), "--port", "udp:eth0", *QUICK, start=False):
        daemon.dir.mkdir()
        shutil.chown(daemon.dir, NOBODY)
        daemon.prefix += ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
        daemon.start()
    assert len(true_edge(fleet, stamps=KERNEL)["paths"]) == 8


def test_a_time_namespace_moves_the_clock_but_not_the_kernels_stamps(network, fleet):
    near, far = fleet.on_hosts(network.pair(), "--port", "udp:eth0", *QUICK, start=False)
    near.start()
    far.prefix += ["unshare", "--time", "--monotonic", "1000", "--fork", "--kill-child"]
    far.clock = daemons.Clock()
    far.start()
    far.clock = daemons.Clock(offset_ns=1000 * 10**9)
    true_edge(fleet, stamps=KERNEL)


@pytest.mark.parametrize("dpdk_at", [0, 1])
def test_udp_and_dpdk_probe_each_other(network, fleet, dpdk_at):
    for index, daemon in enumerate(fleet.on_hosts(network.pair(), *QUICK, start=False)):
        port = "dpdk:net_af_packet0,iface=eth0" if index == dpdk_at else "udp:eth0"
        daemon.arguments += ["--port", port, "--poll", "sleep"]
        daemon.start()
    true_edge(fleet)
    for daemon in fleet.daemons.values():
        assert daemon.telemetry()["ports"][0]["stamps"]["tx"] == "kernel"


def test_rails_in_one_subnet_keep_to_their_own_interfaces(network, fleet):
    hosts = network.pair()
    network.cable(hosts[0], "eth1", hosts[1], "eth1")
    for index, host in enumerate(hosts):
        host.run("sh", "-c", "cd /proc/sys/net/ipv4/conf; echo 2 >all/rp_filter")
        host.bring_up("eth1", f"10.77.0.{11 + index}/24")
    near, _ = fleet.on_hosts(hosts, "--port", "udp:eth1", *QUICK)
    true_edge(fleet, stamps=KERNEL)
    sent = port_of(near, "udp:eth1")["counters"]["tx_packets"]
    link = json.loads(hosts[0].run("ip", "-json", "-stats", "link", "show", "eth1").stdout)[0]
    assert link["stats64"]["tx"]["packets"] >= sent > 0


def test_no_other_packet_comes_between_those_of_a_pair(fleet):
    hub, *others = fleet.on_loopback(4, "--port", "udp:lo", "--edge", "n0=n[1-3]", "--cadence", "5ms", *QUICK,
                                     start=False)
    hub.arguments += ["--record", fleet.folder / "stamps.csv"]
    for daemon in (hub, *others):
        daemon.start()
    for daemon in others:
        hub.wait_records("edge", dst=daemon.name, status="ok")
    hub.stop()
    lines = (fleet.folder / "stamps.csv").read_text().splitlines()
    sent = sorted((int(row["tx_ns"]), row["dst"], row["seq"])
                  for row in csv.DictReader(line for line in lines if not line.startswith("#"))
                  if row["src"] == "n0" and row["tx_ns"])
    together = sum(first[1:] == second[1:] for first, second in zip(sent, sent[1:]))
    assert together > 0.9 * len(sent) / 2 > 50


def test_a_demand_for_nic_stamps_fails_clearly(fleet):
    daemon, _ = fleet.on_loopback(2, "--port", "udp:lo", "--stamps", "nic", start=False)
    assert daemon.start().process.wait(30) != 0
    assert "udp:lo: nic stamps are demanded, but lo has no hardware stamps" in daemon.log()
    assert "--stamps kernel" in daemon.log()


def test_a_missing_or_downed_interface_is_retried_while_another_goes_on(network, fleet):
    hosts = network.pair()
    near, _ = fleet.on_hosts(hosts, "--port", "udp:eth0", "--port", "udp:eth1", *QUICK)

    def goes_on(port):
        since = len(near.records("edge", status="ok", src_port=port))
        true_edge(fleet, since=since, src_port=port)

    wait_port(near, "udp:eth1", "down", "there is no interface eth1")
    goes_on("udp:eth0")

    network.cable(hosts[0], "eth1", hosts[1], "eth1")
    for index, host in enumerate(hosts):
        host.bring_up("eth1", f"10.77.1.{index + 1}/24")
    goes_on("udp:eth1")

    hosts[0].ip("link set eth1 down")
    wait_port(near, "udp:eth1", "down", "`ip link set eth1 up`")
    goes_on("udp:eth0")
    hosts[0].ip("link set eth1 up")
    goes_on("udp:eth1")

    hosts[0].ip("address flush dev eth1")
    wait_port(near, "udp:eth1", "down", "ip address add")


def test_a_peer_that_does_not_answer_arp_costs_the_others_nothing(network, fleet):
    hosts = [network.host() for _ in range(3)]
    network.switch(hosts)
    switch = network.switch(hosts, rail=1)
    switch.ip("link set p2 nomaster")
    *_, dead = fleet.on_hosts(hosts, "--port", "udp:eth1", "--paths", "1", *QUICK)

    def prober_of_dead():
        counters = [port_of(daemon, "udp:eth1")["counters"] for daemon in fleet.daemons.values()
                    if daemon is not dead]
        return next((each for each in counters if each["tx_no_neighbour"] > 1000), None)

    assert wait_for("held-back probes", prober_of_dead)["tx_refused"] == 0
    fleet.daemons["n1"].wait_state("in_sync")
    switch.ip("link set p2 master br0")
    wait_for("the peer's return", lambda: port_of(dead, "udp:eth1")["counters"]["rx_packets"] > 2000)
