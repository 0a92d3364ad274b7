# SPDX-License-Identifier: BSD-3-Clause
"""Daemons that start before their NICs."""

import pytest

from lab.fake_host import FakeHost
from lab.programs import wait_for


def ports(daemon):
    return {port["port"]: (port["rail"], port["state"]) for port in daemon.telemetry()["ports"]}


def wait_ports(daemon, **rails):
    wanted = {f"udp:{name}": (str(rail), "up") for name, rail in rails.items()}
    wait_for(f"ports {wanted} on {daemon.name}", lambda: ports(daemon) == wanted)


def wait_edge(daemons, port):
    def found():
        return [record for daemon in daemons for record in daemon.records("edge", src_port=port)]

    assert {record["dst_port"] for record in wait_for(f"an edge on {port}", found)} == {port}


def wire(network, hosts, name, number):
    network.cable(hosts[0], name, hosts[1], name)
    for index, host in enumerate(hosts):
        host.bring_up(name, f"10.78.{number}.{index + 1}/24")


def give_devices(daemon, fake):
    """The daemon's own mount namespace shows it the fake's devices in place of the machine's."""
    for folder in ("sys/class", "sys/bus/pci/devices"):
        fake.write(folder)
    daemon.prefix += ["sh", "-ec", 'for d in class bus; do mount --bind "$0/sys/$d" /sys/$d; done; exec "$@"',
                      fake.root]


def test_a_pattern_waits_and_takes_nics_in_any_order(fleet, network):
    hosts = network.pair()
    early, late = daemons = fleet.on_hosts(hosts, "--port", "udp:rail*", "--window", "200ms", start=False)
    assert ports(early.start()) == {} and "waiting for a port" in early.log()
    findings = early.query("check", nodes="n0", watch_ms=0)["findings"]
    assert [found["code"] for found in findings] == ["missing"]
    wire(network, hosts, "rail2", 2)
    wait_ports(early, rail2=2)
    wire(network, hosts, "rail0", 0)
    late.start()
    for daemon in daemons:
        wait_ports(daemon, rail0=0, rail2=2)
    wire(network, hosts, "rail1", 1)
    for daemon in daemons:
        wait_ports(daemon, rail0=0, rail1=1, rail2=2)
    for rail in range(3):
        wait_edge(daemons, f"udp:rail{rail}")
    assert "moves from" not in early.log()
    surveyed = early.query("check", watch_ms=0)["hosts"][0]["nics"]
    assert {nic["port"] for nic in surveyed if nic["expected"]} == set(ports(early))
    assert {port["port"] for port in early.query("host")["host"]["ports"]} == set(ports(early))
    loads = early.query("get_bandwidth_stats")["bandwidth_stats"]["resources"]
    assert {"rail0", "rail1", "rail2"} <= {resource["name"] for resource in loads}
    early.stop()


def test_ports_with_nothing_to_go_by_move_to_where_the_peers_have_them(fleet, network):
    hosts = network.pair()
    # Their local clocks read less than zero, which must not put off the opening of a port.
    early, late = daemons = fleet.on_hosts(hosts, "--port", "udp:ens*", "--window", "200ms",
                                           "--simulate-clock=-1000d,0", start=False)
    wire(network, hosts, "ens7", 7)
    wait_ports(early.start(), ens7=0)
    wire(network, hosts, "ens3", 3)
    late.start()
    for daemon in daemons:
        wait_ports(daemon, ens3=0, ens7=1)
    wait_edge(daemons, "udp:ens3")
    wait_edge(daemons, "udp:ens7")


def test_auto_leaves_the_management_port_once_there_are_rails(fleet, network, tmp_path):
    hosts, fake = network.pair(), FakeHost(tmp_path)
    daemons = fleet.on_hosts(hosts, "--window", "200ms", start=False)
    fake.netdev("eth0", fake.pci("0000:01:00.0", "igb", "0x8086", "0x1521"))
    for rail in range(2):
        fake.netdev(f"fast{rail}", fake.pci(f"0000:2{rail}:00.0", "ice", "0x8086", "0x1592"), speed=100000)
    for daemon in daemons:
        give_devices(daemon, fake)
        daemon.start()
    wait_edge(daemons, "udp:eth0")
    wire(network, hosts, "fast1", 1)
    wait_ports(daemons[0], fast1=1)
    wire(network, hosts, "fast0", 0)
    wait_ports(daemons[0], fast0=0, fast1=1)
    wait_edge(daemons, "udp:fast0")
    wait_edge(daemons, "udp:fast1")

    hosts[0].ip("link del fast0", "link del fast1")
    wait_for("both to close", lambda: {state for _, state in ports(daemons[0]).values()} == {"down"})
    wire(network, hosts, "fast0", 0)
    wanted = {"udp:fast0": ("0", "up"), "udp:fast1": ("1", "down")}
    wait_for("one to open", lambda: ports(daemons[0]) == wanted)
    assert daemons[0].log().count("takes over") == 1


def test_auto_waits_for_infiniband_and_its_driver(fleet, network, tmp_path):
    hosts, fake = network.pair(), FakeHost(tmp_path)
    daemon = fleet.on_hosts(hosts, start=False)[0]
    fake.netdev("eth0", fake.pci("0000:01:00.0", "igb", "0x8086", "0x1521"))
    cards = [fake.pci(f"0000:2{rail}:00.0", None, pci_class="0x020700") for rail in range(2)]
    give_devices(daemon, fake)
    assert ports(daemon.start()) == {}
    fake.write(fake.rdma_port("mlx5_0", 1, cards[1], "InfiniBand"), state="2: INIT")
    hosts[0].ip("link add ib0 type bridge")
    assert wait_for("the port", lambda: ports(daemon)) == {"verbs:mlx5_0:1": ("1", "down")}
    daemon.stop()
    assert ports(daemon.start()) == {"verbs:mlx5_0:1": ("1", "down")}


def test_efa_that_cannot_be_opened_gives_way_to_ena(fleet, network, tmp_path):
    hosts, fake = network.pair(), FakeHost(tmp_path)
    daemon = fleet.on_hosts(hosts, start=False)[0]
    fake.netdev("eth0", fake.pci("0000:01:00.0", "ena", "0x1d0f", "0xec20"), speed=-1)
    for number in range(2):
        card = fake.pci(f"0000:2{number}:00.0", "efa", "0x1d0f", "0xefa1")
        fake.rdma_port(f"efa_{number}", 1, card, "Unknown")
        fake.verbs_file(f"efa_{number}", number)
    give_devices(daemon, fake)
    daemon.prefix += ["sh", "-ec", 'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; '
                      'mknod /dev/urandom c 1 9; cp -r "$0/dev/infiniband" /dev; exec "$@"', fake.root]
    wait_ports(daemon.start(), eth0=0)
    assert "no EFA device can be used" in daemon.log()


def test_allocations_learn_of_a_late_nic_and_keep_their_counts(fleet, network, tmp_path):
    def describe(count):
        nics = "".join(f'<pci busid="0000:2{n}:00.0" class="0x020000"><nic><net name="rail{n}"/></nic></pci>'
                       for n in range(count))
        topology.write_text('<system version="1"><cpu numaid="0"><pci busid="0000:10:00.0" class="0x060400">'
                            f'<pci busid="0000:11:00.0" class="0x030200"/>{nics}</pci></cpu></system>')

    def free_channels():
        return daemon.query("host")["host"]["free_channels"]

    hosts, topology = network.pair(), tmp_path / "topology.xml"
    describe(1)
    wire(network, hosts, "rail0", 0)
    daemon, _ = fleet.on_hosts(hosts, "--port", "udp:rail*", "--topology", topology, "--max-per-nic", "8")
    assert daemon.query("allocate", channels=3, owner="job")["status"] == "success"
    describe(2)
    wire(network, hosts, "rail1", 1)
    wait_for("both NICs", lambda: free_channels() == 2 * 8 - 3)
    daemon.query("release", owner="job")
    assert free_channels() == 2 * 8


def test_jobs_keep_a_nic_that_only_the_daemon_cannot_use(fleet, network, tmp_path):
    hosts, topology = network.pair(), tmp_path / "topology.xml"
    nics = "".join(f'<nic><net name="rail{n}" port="0"/></nic>' for n in range(2))
    topology.write_text('<system version="1"><cpu numaid="0"><pci busid="0000:11:00.0" class="0x030200"/>'
                        f'{nics}</cpu></system>')
    for rail in range(2):
        wire(network, hosts, f"rail{rail}", rail)
    daemon, _ = fleet.on_hosts(hosts, "--port", "udp:rail0", "--port", "udp:rail1,stamps=nic",
                               "--topology", topology)
    wait_for("the verdict", lambda: daemon.telemetry()["ports"][1]["health"] == "down")
    reply = daemon.query("allocate", channels=2, keep_degraded=True, dry_run=True)
    assert reply["env"]["NCCL_SOCKET_IFNAME"] == "=rail0,rail1"


@pytest.mark.parametrize("option, given", [("--fabric-nics=mlx5_*", "=mlx5_0:1,mlx5_1:1"),
                                           ("--management-nics=mlx5_1", "=mlx5_0:1")])
def test_lists_of_nics_wait_for_the_driver(fleet, network, tmp_path, option, given):
    def devices_given():
        reply = daemon.query("allocate", channels=2, policy="round-robin", dry_run=True)
        return reply.get("env", {}).get("NCCL_IB_HCA")

    hosts, fake = network.pair(), FakeHost(tmp_path)
    daemon = fleet.on_hosts(hosts, "--port", "udp:eth0", option, start=False)[0]
    fake.netdev("eth0", fake.pci("0000:01:00.0", "igb", "0x8086", "0x1521"))
    fake.gpu("0000:10:00.0", None)
    cards = [fake.pci(f"0000:2{rail}:00.0", None, pci_class="0x020700") for rail in range(2)]
    give_devices(daemon, fake)
    daemon.start()
    assert devices_given() is None and "lacks its driver" in daemon.log()
    for number, card in enumerate(cards):
        fake.rdma_port(f"mlx5_{number}", 1, card, "InfiniBand")
    hosts[0].ip("link add ib0 type bridge")
    wait_for(given, lambda: devices_given() == given)


def test_a_named_port_waits_for_its_address(fleet, network):
    hosts = network.pair()
    network.cable(hosts[0], "eth1", hosts[1], "eth1")
    daemon = fleet.on_hosts(hosts, "--port", "udp:eth1", start=False)[0].start()
    assert ports(daemon) == {"udp:eth1": ("0", "down")}
    for index, host in enumerate(hosts):
        host.bring_up("eth1", f"10.78.0.{index + 1}/24")
    wait_ports(daemon, eth1=0)
