# SPDX-License-Identifier: BSD-3-Clause
"""`sonde doctor` and `sonde check --local`, on fake hosts and in namespaces."""

import json
import shlex
import subprocess
import time

import pytest

from lab.fake_host import FakeHost
from lab.programs import BUILD, sonde


@pytest.fixture
def host(tmp_path):
    fake = FakeHost(tmp_path)
    fake.connectx("mlx5_10", "0000:18:00.0", "fakeib0")
    fake.connectx("mlx5_2", "0000:9a:00.0")
    fake.connectx("mlx5_3", "0000:9a:00.1", up=False)
    fake.netdev("fakemgmt", fake.pci("0000:01:00.0", "igb", "0x8086", "0x1521"))
    return fake


def ask(command, host, *words, status=0):
    return json.loads(sonde(command, "--json", "--sysroot", host.root, *words, status=status).stdout)


def lacks(reply):
    return {check["check"]: check["remedy"] for check in reply["checks"] if not check["ok"]}


def findings(reply):
    return {(found["severity"], found["code"], found["nic"]) for found in reply["findings"]
            if found["severity"] != "note"}


def test_names_are_joined_and_auto_follows_pci_order(host):
    host.pci("0000:ca:00.0", "vfio-pci", "0x8086", "0x1592")
    reply = ask("doctor", host)
    nics = {nic["nic"]: nic for nic in reply["nics"]}
    assert reply["auto_ports"] == ["verbs:mlx5_10:1", "verbs:mlx5_2:1"]
    assert (nics["mlx5_10"]["netdev"], nics["mlx5_10"]["pci"]) == ("fakeib0", "0000:18:00.0")
    assert (nics["mlx5_2"]["numa_node"], nics["mlx5_2"]["rate_gbps"]) == (1, 400)
    assert nics["mlx5_2"]["transports"] == {"verbs": {"port": "verbs:mlx5_2:1",
                                                      "stamps": ["nic", "nic"]}}
    assert nics["0000:ca:00.0"]["port"] == "dpdk:0000:ca:00.0"
    assert nics["mlx5_3"]["rate_gbps"] is None
    assert "verbs:mlx5_10:1" in sonde("doctor", "--sysroot", host.root).stdout


def test_a_rail_that_is_down_keeps_its_place(host):
    host.connectx("mlx5_1", "0000:40:00.0", up=False)
    reply = ask("doctor", host, status=1)
    assert reply["auto_ports"] == ["verbs:mlx5_10:1", "verbs:mlx5_1:1", "verbs:mlx5_2:1"]
    assert lacks(reply)["link"] == "ibstat mlx5_1 1"


def test_each_lack_has_a_remedy_and_goes_when_mended(host):
    clock = "sys/devices/system/clocksource/clocksource0"
    host.write(clock, current_clocksource="hpet", available_clocksource="tsc hpet")
    host.write("sys/devices/system/cpu", online="0-63", isolated="")
    host.write("sys/kernel/mm/hugepages/hugepages-2048kB", nr_hugepages=64, free_hugepages=1)
    (host.root / "dev/infiniband/uverbs2").unlink()
    remedies = lacks(ask("doctor", host, status=1))
    assert remedies["hugepages"].startswith("echo 192 > ")
    assert remedies["clock_source"].startswith("echo tsc > ")
    assert "isolcpus=63" in remedies["isolated_cores"] and "iommu=on" in remedies["iommu"]
    assert remedies["device_file"] == "modprobe ib_uverbs" and "root" in remedies["cap_net_raw"]

    host.write(clock, current_clocksource="tsc")
    host.write("sys/devices/system/cpu", isolated="62-63")
    host.write("sys/kernel/mm/hugepages/hugepages-1048576kB", free_hugepages=1)
    host.write("sys/kernel/iommu_groups/0")
    host.write("proc/self", status="CapEff:\t000001ffffffffff")
    host.write("dev/infiniband", uverbs2="")
    assert list(lacks(ask("doctor", host))) == ["address"]
    host.link("sys/class/net/fakemgmt/master", "sys/devices/virtual/net/bond0")
    assert lacks(ask("doctor", host)) == {}


def test_a_cloud_guest(host):
    host.write("sys/devices/system/clocksource/clocksource0", current_clocksource="kvm-clock")
    device = host.pci("0000:ca:00.0", "vfio-pci", "0x1d0f", "0xec20")
    host.write("sys/kernel/iommu_groups/0", name="vfio-noiommu")
    host.link(f"{device}/iommu_group", "sys/kernel/iommu_groups/0")
    host.write("dev/vfio", **{"noiommu-0": ""})
    assert not {"clock_source", "device_file"} & set(lacks(ask("doctor", host)))

    host.connectx("mlx5_4", "0000:b4:00.0", width=8, slot_width="")
    assert findings(ask("check", host, "--watch", "0")) == {("warning", "pcie_slot_limit", "mlx5_4")}


def test_roce_joins_the_fabric_by_its_address(host, network):
    namespace, host = network.host(), FakeHost(host.root / "roce")
    for index in (4, 5):
        host.connectx(f"mlx5_{index}", f"0000:b{index}:00.0", f"roce{index}", "Ethernet")
    namespace.ip("link add roce4 type veth peer name roce5", "addr add 10.77.0.1/24 dev roce4")
    reply = json.loads(namespace.run(BUILD / "sonde", "doctor", "--json", "--sysroot",
                                     host.root).stdout)
    assert reply["auto_ports"] == ["verbs:mlx5_4:1"]
    assert lacks(reply)["address"].endswith("dev roce5")
    assert reply["nics"][0]["transports"]["dpdk"]["stamps"] == ["user", "nic"]


def test_real_interfaces_and_a_name_that_needs_quoting(network):
    a, _ = network.pair()
    odd = "a;b'$c"
    a.ip("route add default via 10.77.0.2")
    a.run("ip", "link", "add", odd, "type", "veth", "peer", "name", "other")
    a.run("ip", "addr", "add", "10.78.0.1/24", "dev", odd)
    reply = json.loads(a.run(BUILD / "sonde", "doctor", "--json").stdout)
    eth0, = (nic for nic in reply["nics"] if nic["nic"] == "eth0")
    assert reply["auto_ports"] == ["udp:eth0"] and eth0["address"] == "10.77.0.1"
    assert eth0["transports"]["udp"]["stamps"] == ["kernel", "kernel"]
    assert shlex.split(lacks(reply)["link"]) == ["ip", "link", "set", "dev", odd, "up"]
    a.run("ip", "link", "set", "dev", odd, "up")
    reply = json.loads(a.run(BUILD / "sonde", "doctor", "--json").stdout)
    assert shlex.split(lacks(reply)["link"], comments=True) == ["ethtool", odd]


def test_a_spare_port_is_no_finding_unless_it_is_named(host):
    reply = ask("check", host, "--watch", "0")
    assert findings(reply) == set() and reply["hosts"][0]["serial"] == "SN-1234"
    nic = reply["hosts"][0]["nics"][1]
    assert (nic["state"], nic["physical_state"], nic["firmware"]) == ("ACTIVE", "LinkUp", "28.39.1002")
    assert [gid["gid"] for gid in nic["gids"]] == ["fe80::2:c903:0:1"]
    named = ask("check", host, "--watch", "0", "--port", "verbs:mlx5_*", "--port", "udp:gone0",
                status=1)
    assert findings(named) == {("error", "link_down", "mlx5_3"), ("error", "missing", "udp:gone0")}


def test_a_check_of_no_nic_says_so(host, tmp_path):
    def printed(checked):
        return sonde("check", "--watch", "0", "--sysroot", checked.root).stdout

    (tmp_path / "bare").mkdir()
    assert "no physical or RDMA port" in printed(FakeHost(tmp_path / "bare"))
    assert "no physical or RDMA port" not in printed(host) and " Gb/s " in printed(host)


def test_check_finds_the_odd_card(host):
    host.connectx("mlx5_4", "0000:b4:00.0", width=8)
    host.connectx("mlx5_5", "0000:b5:00.0", width=8, slot_width=8)
    host.connectx("mlx5_6", "0000:b6:00.0", rate=200, firmware="28.36.1010")
    assert findings(ask("check", host, "--watch", "0", status=1)) == {
        ("error", "pcie_degraded", "mlx5_4"), ("warning", "pcie_slot_limit", "mlx5_5"),
        ("warning", "slower_link", "mlx5_6"), ("warning", "other_firmware", "mlx5_6")}
    table = sonde("check", "--sysroot", host.root, "--watch", "0", status=1).stdout
    assert "mlx5_4: its PCIe link has trained to 8 lanes of 16" in table


def test_only_errors_that_rise_count(host):
    counter = host.root / "sys/class/infiniband/mlx5_2/ports/1/counters/symbol_error"
    with subprocess.Popen([BUILD / "sonde", "check", "--json", "--sysroot", host.root],
                          stdout=subprocess.PIPE) as check, counter.open("r+b", 0) as file:
        errors = 10**9
        while check.poll() is None:
            errors += 1
            file.seek(0)
            file.write(b"%d\n" % errors)
            time.sleep(0.01)
        assert findings(json.load(check.stdout)) == {("error", "errors_rising", "mlx5_2")}


def test_wrong_usage(tmp_path):
    assert "is sysfs mounted" in sonde("doctor", "--sysroot", tmp_path, status=1).stderr
    assert "do not go with" in sonde("check", "--local", "--fleet", status=2).stderr
