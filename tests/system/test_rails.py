# SPDX-License-Identifier: BSD-3-Clause
"""Which NICs are rails, on fake hosts of the kinds that GPU clusters have."""

import json
import shutil

import pytest

from lab.fake_host import FakeHost
from lab.programs import BUILD, sonde


class Host(FakeHost):
    """With a management port. A netdev's address comes from the kernel, and needs `namespace`."""

    def __init__(self, root):
        super().__init__(root)
        self.namespace = None
        self.netdev("fakemgmt", self.pci("0000:01:00.0", "igb", "0x8086", "0x1521"))
        self.default_route("fakemgmt")

    def infiniband(self, count, gpus=False, **more):
        for i in range(count if gpus else 0):
            self.gpu(f"0000:{i + 2}1:00.0", switch=f"s{i}")
        return [self.connectx(f"mlx5_{i}", f"0000:{i + 2}0:00.0", switch=f"s{i}", **more)
                for i in range(count)]

    def roce(self, number, pci, addressed=True, **more):
        port = self.connectx(f"mlx5_{number}", pci, f"fake{number}", "Ethernet", **more)
        self.gids(port, (f"fake{number}", "fe80::1"), *[(f"fake{number}", f"10.{number}.0.1")] * addressed)
        return port

    def address(self, name, address):
        self.namespace.ip(f"link add {name} type bridge", f"addr add {address}/24 dev {name}")

    def ask(self, *words):
        words = (*words, "--json", "--sysroot", self.root)
        if self.namespace:
            return json.loads(self.namespace.run(BUILD / "sonde", *words, status=None).stdout)
        return json.loads(sonde(*words, status=None).stdout)

    def rails(self):
        return [port.removeprefix("verbs:").removesuffix(":1") for port in self.ask("doctor")["auto_ports"]]

    def why(self, name):
        return next(nic["left_out"] for nic in self.ask("doctor")["nics"] if nic["nic"] == name)

    def findings(self):
        return {(found["severity"], found["code"], found["nic"]): found["text"]
                for found in self.ask("check", "--watch", "0")["findings"] if found["severity"] != "note"}


def names(*numbers):
    return [f"mlx5_{number}" for number in numbers]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.mark.parametrize("sign", [{"vpd": "\x82\x10SMDL=SW_MNG"}, {"max_link_width": 2}],
                         ids=["root", "user"])
def test_nvswitch_management_ports(host, sign):
    host.infiniband(2)
    for i in range(4):
        host.connectx(f"mlx5_{10 + i}", f"0000:05:00.{i}", width=2)
        host.write(f"sys/bus/pci/devices/0000:05:00.{i}", **sign)
    assert (host.rails(), host.findings()) == (names(0, 1), {})
    table = sonde("doctor", "--sysroot", host.root).stdout
    assert any("mlx5_13" in line and "manages the NVSwitches" in line for line in table.splitlines())


def test_a_rail_whose_pcie_link_is_narrow_or_whose_link_is_slow_stays(host):
    host.infiniband(2)
    host.connectx("mlx5_2", "0000:80:00.0", width=2)
    host.connectx("mlx5_3", "0000:90:00.0", rate=50)
    assert host.rails() == names(0, 1, 2, 3)


def test_smi_devices(host):
    host.infiniband(2)
    for number in range(1, 5):
        host.rdma_port("smi0", number, "sys/bus/pci/devices/0000:20:00.0", "InfiniBand")
    reply = host.ask("doctor")
    assert reply["ready"] and not [check for check in reply["checks"] if check["nic"] == "smi0"]
    assert (host.rails(), host.findings()) == (names(0, 1), {}) and "subnet management" in host.why("smi0")


def test_virtual_functions_are_rails_only_without_their_physical_ones(host):
    host.infiniband(2)
    for number in range(4):
        pci = f"0000:{number // 2 + 2}0:00.{number % 2 + 2}"
        host.connectx(f"mlx5_{10 + number}", pci, device="0x101e", up=number != 2)
        host.link(f"sys/bus/pci/devices/{pci}/physfn", f"sys/bus/pci/devices/{pci[:-1]}0")
    assert (host.rails(), host.findings()) == (names(0, 1), {}) and "another function" in host.why("mlx5_10")
    for number in range(2):
        shutil.rmtree(host.root / f"sys/class/infiniband/mlx5_{number}")
        host.write(f"sys/bus/pci/devices/0000:{number + 2}0:00.0/infiniband")
    assert host.rails() == names(10, 13)


def test_sub_functions(host):
    host.infiniband(2)
    parent = "sys/bus/pci/devices/0000:20:00.0/mlx5_core.sf.2"
    host.write(parent, sfnum=1)
    host.rdma_port("mlx5_7", 1, parent, "InfiniBand", rate=400)
    assert host.rails() == names(0, 1) and "another function" in host.why("mlx5_7")


def test_a_virtual_function_that_has_the_address_is_the_rail(host):
    for number in range(2):
        host.roce(number, f"0000:{number + 2}0:00.0", addressed=False)
        host.roce(10 + number, f"0000:{number + 2}0:00.2", device="0x101e")
        host.link(f"sys/bus/pci/devices/0000:{number + 2}0:00.2/physfn",
                  f"sys/bus/pci/devices/0000:{number + 2}0:00.0")
    assert (host.rails(), host.findings()) == (names(10, 11), {})


@pytest.mark.parametrize("up", [True, False], ids=["running", "booting"])
@pytest.mark.parametrize("fabric", ["infiniband", "roce"])
def test_front_end_cards(host, fabric, up):
    if fabric == "infiniband":
        host.infiniband(4, up=up)
    for number in range(4 if fabric == "roce" else 0):
        host.roce(number, f"0000:{number + 2}0:00.0", addressed=up, up=up)
    for number in (10, 11):
        host.roce(number, f"0000:{number}:00.0", rate=100, device="0x101d")
        host.roce(number + 10, f"0000:{number}:00.1", addressed=False, up=False, device="0x101d")
    host.default_route("fake10")
    assert host.rails() == names(0, 1, 2, 3)
    assert {nic for _, _, nic in host.findings()} == (set() if up else set(names(0, 1, 2, 3)))


@pytest.mark.parametrize("card, why", [
    ({}, "shares no PCIe switch"), ({"board": "OTHER"}, "shares no PCIe switch"),
    ({"board": "OTHER", "rate": 200, "switch": "s0"}, "slower"),
    ({"board": "OTHER", "switch": "s0"}, "another kind")])
def test_storage_cards_on_the_rails_link_layer(host, card, why):
    host.infiniband(4, gpus=True)
    host.connectx("mlx5_10", "0000:29:00.0", **card)
    assert host.rails() == names(0, 1, 2, 3) and why in host.why("mlx5_10")


def test_a_lost_gpu_or_a_replaced_card_takes_no_rail_away(host):
    host.infiniband(4, gpus=True)
    host.write("sys/class/infiniband/mlx5_1", board_id="OTHER")
    assert host.rails() == names(0, 1, 2, 3)
    host.write("sys/class/infiniband/mlx5_1/ports/1", state="1: DOWN")
    assert host.rails() == names(0, 1, 2, 3)
    host.write("sys/class/infiniband/mlx5_1", board_id="MT_0000000838")
    (host.root / "sys/bus/pci/devices/0000:41:00.0").unlink()
    assert host.rails() == names(0, 1, 2, 3)


def test_infiniband_for_storage_or_uncabled_does_not_displace_roce(host):
    host.roce(0, "0000:20:00.0")
    host.roce(1, "0000:30:00.0")
    port = host.connectx("mlx5_9", "0000:90:00.0", rate=200, device="0x101b")
    assert host.rails() == names(0, 1) and "link layer" in host.why("mlx5_9")
    host.write(port, state="1: DOWN")
    assert (host.rails(), host.findings()) == (names(0, 1), {})


def test_roce_on_a_vlan_and_in_a_pod(host):
    port = host.roce(0, "0000:20:00.0", addressed=False)
    host.gids(port, ("fake0", "fe80::1"), ("fake0.7", "10.1.0.1"))
    port = host.connectx("mlx5_1", "0000:30:00.0", layer="Ethernet")
    host.upper("net1")
    host.gids(port, *[None] * 40, ("net1", "fe80::1"), ("net1", "fd00::5"))
    host.gids(host.connectx("mlx5_2", "0000:40:00.0", layer="Ethernet"), None, None)
    assert (host.rails(), host.findings()) == (names(0, 1), {})


def test_bonds(host, network):
    host.namespace = network.host()
    for card in range(2):
        for member in range(2):
            device = host.pci(f"0000:{card + 2}0:00.{member}", "bnxt_en", "0x14e4", "0x1750")
            host.netdev(f"fake{card}{member}", device, speed=100000)
        host.upper(f"bond{card}", f"fake{card}0", f"fake{card}1")
        host.upper(f"bond{card}.7", f"bond{card}")
        host.address(f"bond{card}.7", f"10.{card + 1}.0.1")
    assert host.rails() == ["udp:bond0.7", "udp:bond1.7"] and "bond" in host.why("fake01")

    for card in range(2):
        port = host.connectx(f"mlx5_bond_{card}", f"0000:{card + 6}0:00.0", f"roce{card}0", "Ethernet")
        host.netdev(f"roce{card}1", host.pci(f"0000:{card + 6}0:00.1", "mlx5_core"), speed=400000)
        host.upper(f"lag{card}", f"roce{card}0", f"roce{card}1")
        host.address(f"lag{card}", f"10.{card + 6}.0.1")
        host.gids(port, (f"lag{card}", f"10.{card + 6}.0.1"))
    assert (host.rails(), host.findings()) == (["mlx5_bond_0", "mlx5_bond_1"], {})
    host.write("sys/class/infiniband/mlx5_bond_1/ports/1", state="1: DOWN")
    assert list(host.findings()) == [("error", "link_down", "mlx5_bond_1")]


def test_a_bond_that_holds_the_default_route_is_for_management(host, network):
    host.namespace = network.host()
    for member in range(2):
        host.netdev(f"fake{member}", host.pci(f"0000:2{member}:00.0", "ice", "0x8086", "0x1592"),
                    speed=100000)
    host.upper("bond0", "fake0", "fake1")
    host.address("bond0", "10.0.0.1")
    host.default_route("bond0")
    assert host.rails() == ["udp:bond0"] and "default route" in host.why("fake0")


def test_a_management_bond_over_two_roce_cards_is_no_set_of_rails(host, network):
    host.namespace = network.host()
    for member in range(2):
        host.roce(member, f"0000:{member + 2}0:00.0", addressed=False, rate=25)
    host.upper("bond0", "fake0", "fake1")
    host.address("bond0", "10.0.0.1")
    host.default_route("bond0")
    assert host.rails() == ["udp:bond0"] and "default route" in host.why("mlx5_1")


@pytest.mark.parametrize("state", ["2: INIT", "3: ARMED"])
def test_ports_without_a_subnet_manager(host, state):
    for port in host.infiniband(2):
        host.write(port, state=state)
    findings, reply = host.findings(), host.ask("doctor")
    assert host.rails() == names(0, 1)
    assert list(findings) == [("error", "link_down", name) for name in names(0, 1)]
    assert all("subnet manager" in text for text in findings.values())
    assert not reply["ready"] and "no subnet manager" in [check["found"] for check in reply["checks"]]


def test_counters_at_their_ceiling(host):
    first, second = host.infiniband(2)
    host.write(f"{first}/counters", link_downed=254, symbol_error=255, port_xmit_wait=65535)
    host.write(f"{second}/counters", link_downed=255, symbol_error=65535, port_xmit_wait=2**32 - 1)
    (finding, text), = host.findings().items()
    assert finding == ("warning", "counters_saturated", "mlx5_1")
    assert "symbol_error, link_downed, port_xmit_wait" in text and "perfquery -R -C mlx5_1 -P 1" in text


def test_planes(host):
    device = host.pci("0000:20:00.0", "mlx5_core", device="0x1023")
    host.verbs_file("mlx5_0", 0)
    for number in range(1, 13):
        port = host.rdma_port("mlx5_0", number, device, "Ethernet", up=number % 3 == 0)
        if number % 3 == 0:
            host.netdev(f"plane{number}", device, speed=200000)
            host.gids(port, (f"plane{number}", f"10.{number}.0.1"))
    assert (host.rails(), host.findings()) == ([f"mlx5_0:{number}" for number in (3, 6, 9, 12)], {})


def test_efa_needs_its_verbs_files(host):
    for number in range(2):
        host.rdma_port(f"efa_{number}", 1, host.pci(f"0000:2{number}:00.0", "efa", "0x1d0f", "0xefa2"),
                       "Unknown")
    assert host.rails() == ["udp:fakemgmt"] and "EFA" in host.why("efa_0")
    for number in range(2):
        host.verbs_file(f"efa_{number}", number)
    assert (host.rails(), host.findings()) == (["efa_0", "efa_1"], {})


def test_cards_without_their_driver_are_awaited(host):
    for number in range(2):
        host.pci(f"0000:8{number}:00.0", None, pci_class="0x020700")
    assert host.rails() == [] and not host.ask("doctor")["ready"]
    host.infiniband(2)
    assert host.rails() == names(0, 1)
    assert list(host.findings()) == [("error", "no_driver", f"0000:8{number}:00.0") for number in range(2)]


def test_the_spare_socket_of_the_management_card_is_not_awaited(host):
    host.roce(0, "0000:20:00.0")
    host.roce(1, "0000:20:00.1", addressed=False, up=False)
    host.default_route("fake0")
    assert host.rails() == ["mlx5_0"] and host.ask("doctor")["ready"] and host.findings() == {}
