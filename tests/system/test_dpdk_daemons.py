# SPDX-License-Identifier: BSD-3-Clause
"""Real daemons over DPDK's virtual devices."""

import json
import sys

import pytest

from lab.capture import capture
from lab.programs import wait_for

AF_PACKET = "dpdk:net_af_packet0,iface=eth0"
GENTLY = ["--window", "250ms", "--poll", "sleep", "--cadence", "2ms"]

PING = """
import socket, sys
with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as icmp:
    icmp.settimeout(30)
    for _ in range(20):
        icmp.sendto(bytes.fromhex("0800f7ff00000000"), (sys.argv[1], 0))
        assert icmp.recv(100)[20] == 0
"""


def edges(daemons):
    for daemon in daemons:
        assert daemon.process.poll() is None, daemon.log()
    return sorted((record for daemon in daemons for record in daemon.records("edge")),
                  key=lambda record: record["src"])


def expect_new_estimate(fleet, daemons):
    """Waits for two more windows with an offset, and holds their intervals against the truth."""
    earlier = edges(daemons)

    def estimates():
        found = [record for record in edges(daemons)
                 if record not in earlier and record["offset_ns"] is not None]
        return len(found) >= 2 and found

    records = wait_for("estimates", estimates)
    for record in records:
        fleet.error_ns(record)
    return records[-1]


def port_of(daemon):
    return daemon.telemetry()["ports"][0]


def snmp(host, group, name):
    names, values = [line.split() for line in host.run("cat", "/proc/net/snmp").stdout.splitlines()
                     if line.startswith(group + ":")]
    return int(values[names.index(name)])


def link_state(host, interface="eth0"):
    link, = json.loads(host.run("ip", "-json", "-details", "link", "show", interface).stdout)
    return {key: link.get(key) for key in ("flags", "mtu", "address", "promiscuity", "xdp")}


def test_af_packet_sends_sound_frames_and_leaves_the_host_alone(fleet, network):
    hosts = network.pair()
    wait_for("carrier", lambda: all("LOWER_UP" in link_state(host)["flags"] for host in hosts))
    before = [link_state(host) for host in hosts]
    daemons = fleet.on_hosts(hosts, "--port", AF_PACKET, "--traffic-class", 106, "--paths", 4, *GENTLY)
    record = expect_new_estimate(fleet, daemons)
    assert set(record["stamps"].values()) == {"kernel"}
    for host in hosts:
        seen = capture(host, "eth0", 60)
        assert all(frame["ip_checksum_right"] and frame["udp_checksum_right"] for frame in seen)
        assert {(frame["dscp"], frame["ecn"], frame["vlan"]) for frame in seen} == {(26, 2, None)}
        assert len({frame["source_port"] for frame in seen}) == 4
    # The daemons' own greetings are the hosts' TCP, on this same interface.
    hosts[0].run(sys.executable, "-c", PING, hosts[1].address)
    assert [snmp(host, "Icmp", "OutDestUnreachs") for host in hosts] == [0, 0]
    assert all(port_of(daemon)["counters"]["rx_bad_checksum"] == 0 for daemon in daemons)
    daemons[0].stop()
    daemons[1].kill()
    assert [link_state(host) for host in hosts] == before
    for host in hosts:
        assert host.run("ss", "--packet", "--udp", "--all", "--no-header").stdout == ""


def test_af_packet_tags_its_vlan_and_does_its_own_arp_there(fleet, network):
    hosts = network.pair()
    daemons = fleet.on_hosts(hosts, *GENTLY, start=False)
    for number, daemon in enumerate(daemons, 1):
        daemon.arguments += ["--port", f"{AF_PACKET},vlan=42,service_level=5,address=10.42.0.{number}/24"]
        daemon.start()
    expect_new_estimate(fleet, daemons)
    assert {(frame["vlan"], frame["priority"], frame["source"], frame["udp_checksum_right"])
            for frame in capture(hosts[1], "eth0", 20)} == {(42, 5, "10.42.0.1", True)}


def test_gateways_come_from_the_kernel_or_from_the_port(fleet, network):
    a, router, b = network.host(), network.host(), network.host()
    for subnet, host in enumerate((a, b), 1):
        network.cable(host, "eth0", router, f"to{subnet}")
        host.bring_up("eth0", f"10.77.{subnet}.1/24")
        router.bring_up(f"to{subnet}", f"10.77.{subnet}.254/24")
        host.ip(f"route add default via 10.77.{subnet}.254")
    router.run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")
    daemons = fleet.on_hosts((a, b), *GENTLY, start=False)
    daemons[0].arguments += ["--port", AF_PACKET]
    daemons[1].arguments += ["--port", f"{AF_PACKET},address=10.77.2.9/24,gateway=10.77.2.254"]
    expect_new_estimate(fleet, [daemon.start() for daemon in daemons])
    assert {(frame["source"], frame["mac"]) for frame in capture(router, "to2", 10)} == {
        ("10.77.2.9", link_state(router, "to2")["address"])}


def test_a_udp_node_and_a_dpdk_node_outlast_a_link_flap(fleet, network):
    hosts = network.pair()
    daemons = fleet.on_hosts(hosts, *GENTLY, start=False)
    for daemon, port in zip(daemons, (AF_PACKET, "udp:eth0")):
        daemon.arguments += ["--port", port]
        daemon.start()
    expect_new_estimate(fleet, daemons)
    hosts[0].ip("link set eth0 down")
    wait_for("the remedy", lambda: "ip link set eth0 up" in port_of(daemons[0]).get("note", ""))
    hosts[0].ip("link set eth0 up")
    expect_new_estimate(fleet, daemons)


def test_af_xdp_leaves_no_program_after_a_stop_or_a_crash(fleet, network):
    hosts = network.pair()
    network.cable(hosts[0], "eth1", hosts[1], "eth1")
    daemons = fleet.on_hosts(hosts, *GENTLY, start=False)
    for number, (host, daemon) in enumerate(zip(hosts, daemons), 1):
        host.ip("link set eth1 up")
        daemon.arguments += ["--port", f"dpdk:net_af_xdp0,iface=eth1,address=10.78.0.{number}/24"]
        daemon.start()
    expect_new_estimate(fleet, daemons)
    assert all(link_state(host, "eth1")["xdp"] for host in hosts)
    daemons[0].stop()
    daemons[1].kill()
    wait_for("bare links", lambda: not any(link_state(host, "eth1")["xdp"] for host in hosts))


def test_af_xdp_refuses_an_interface_that_the_host_uses(fleet, network):
    daemon, = fleet.on_hosts(network.pair()[:1], "--port", "dpdk:net_af_xdp0,iface=eth0")
    assert daemon.process.wait(30) == 2
    assert "needs an interface of its own" in daemon.log()


@pytest.mark.parametrize("victim", [0, 1], ids=["server", "client"])
def test_memif_goes_on_when_its_peer_crashes_and_returns(fleet, victim):
    daemons = fleet.on_memif("--window", "250ms", "--cadence", "20us")
    expect_new_estimate(fleet, daemons)
    daemons[victim].kill()
    wait_for("the link to drop", lambda: port_of(daemons[1 - victim])["state"] == "no_link")
    daemons[victim].start()
    expect_new_estimate(fleet, daemons)
    for daemon in daemons:
        daemon.stop()
    assert not list(fleet.folder.glob("memif*"))
