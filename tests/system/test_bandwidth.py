# SPDX-License-Identifier: BSD-3-Clause
"""`sonde matrix --bandwidth` and `--probe-size` with real daemons."""

import csv
import io
import json
import os

import pytest

from lab.acceptance import Rack, cells_by_pair, faults_of, wait_healthy
from lab.daemon import free_ports
from lab.programs import BUILD, run, sonde, wait_for

NOBODY = 65534
LENIENT = ("--threshold", "1s", "--exchanges", "20")
# The links are shaped far below their rate, which spares the CPU.
BRIEF = ("--exchanges", "20", "--duration", "200ms", "--min-link-ratio", "0")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may test bandwidth")


def as_nobody(daemon, *words, status):
    """Through a descriptor, since that user may not be able to reach the build's folder."""
    with open(BUILD / "sonde") as program:
        return run(f"/proc/self/fd/{program.fileno()}", "matrix", "--dir", daemon.dir, *words, status=status,
                   user=NOBODY, pass_fds=[program.fileno()])


def test_the_slow_port_is_blamed_and_not_its_partners(fleet, network, tmp_path):
    rack = Rack(fleet, network, 3)
    for host, mbps in enumerate((60, 10, 60)):
        rack.shape_sending(host, mbps)
    result = rack.test(*BRIEF, "--min-peer-ratio", "0.4", status=1)
    assert faults_of(result) == [("low_bandwidth", "port", "n1", "out", True)]
    cells = cells_by_pair(result)
    assert {pair for pair, cell in cells.items() if cell["state"] != "ok"} == {"n1n0", "n1n2"}
    assert cells["n1n0"]["gbps"] < 0.012 < cells["n1n0"]["min_gbps"] < cells["n0n1"]["gbps"] < 0.07
    assert cells["n0n1"]["loaded_loss_ratio"] < 1
    wait_for("no socket of the test", lambda: rack.tcp_sockets() == [], 5)

    saved = tmp_path / "matrix.json"
    saved.write_text(json.dumps(result))
    assert json.loads(sonde("diagnose", "--json", saved, status=1).stdout)["faults"] == result["faults"]
    table = rack.daemons[0].sonde("matrix", "--status", status=1).stdout
    assert "low_bandwidth: n1 udp:eth1, outbound\n" in table and "Not passed: 4 of 6" in table
    rows = csv.DictReader(io.StringIO(rack.daemons[0].sonde("matrix", "--status", "--csv", status=1).stdout))
    assert [float(row["gbps"]) for row in rows] == pytest.approx([cell["gbps"] for cell in result["cells"]])


def test_hosts_that_do_not_allow_it_and_leased_nics_get_no_load(fleet, network):
    topology = fleet.folder / "topology.xml"
    topology.write_text("""<system version="1"><cpu numaid="0"><pci busid="0000:01:00.0" class="0x060400">
        <pci busid="0000:02:00.0" class="0x030200"><gpu dev="0"/></pci>
        <pci busid="0000:03:00.0" class="0x020000"><nic><net name="eth1" speed="10000"/></nic></pci>
        </pci></cpu></system>""")
    rack = Rack(fleet, network, 3, "--topology", topology, start=False)
    rack.daemons[2].arguments.remove("--allow-bandwidth")
    wait_healthy([daemon.start() for daemon in rack.daemons])
    lease = rack.daemons[1].query("allocate", channels=1)["lease"]

    result = rack.test(*BRIEF, status=1)
    assert {cell["state"] for cell in result["cells"]} == {"untested"} and result["faults"] == []
    _, leased, unwilling = (port["untested"] for port in result["ports"])
    assert lease in leased and "--include-leased" in leased and "--allow-bandwidth" in unwilling
    for host in rack.hosts:
        assert int(host.run("cat", "/sys/class/net/eth1/statistics/rx_bytes").stdout) < 5e6
    assert f"Untested: {unwilling}." in rack.daemons[0].sonde("matrix", "--status", status=1).stdout

    for host in (0, 1):
        rack.shape_sending(host, 20)
    assert rack.test(*BRIEF, "--min-peer-ratio", "0", "--include-leased", "--nodes", "n[0-1]")["passed"]


@needs_root
def test_a_port_without_a_kernel_interface_is_untested(fleet):
    daemon, _ = wait_healthy(fleet.on_memif("--allow-bandwidth", "--poll", "sleep", "--cadence", "50ms"))
    result = json.loads(daemon.sonde("matrix", "--json", "--bandwidth", *LENIENT, status=1).stdout)
    assert [cell["state"] for cell in result["cells"]] == ["untested"] * 2
    assert all("kernel interface" in port["untested"] for port in result["ports"])


@needs_root
def test_only_root_on_the_socket_may_start_it(fleet):
    zmq = pytest.importorskip("zmq")
    address = f"127.0.0.1:{free_ports(1)[0]}"
    daemon, peer = fleet.on_loopback(2, "--allow-bandwidth", start=False)
    daemon.arguments += ["--zmq", address]
    wait_healthy([daemon.start(), peer.start()])
    assert "only root" in as_nobody(daemon, "--bandwidth", status=1).stderr
    assert daemon.query("matrix_start", bandwidth=True, node="n0")["code"] == "forbidden"
    assert daemon.query("matrix_start", bandwidth=True, node="n1")["code"] == "bad_request"
    assert {daemon.query("transfer", node=node)["code"] for node in ("n0", "n1")} == {"forbidden"}
    with zmq.Context() as context, context.socket(zmq.REQ) as client:
        client.rcvtimeo, client.linger = 30000, 0
        client.connect(f"tcp://{address}")
        client.send_json({"type": "matrix_start", "bandwidth": True})
        assert client.recv_json()["code"] == "forbidden"
    assert {each.query("matrix_status")["code"] for each in (daemon, peer)} == {"no_matrix"}
    assert "need --bandwidth" in daemon.sonde("matrix", "--include-leased", status=2).stderr


@pytest.mark.parametrize("port", ["udp:eth0", "dpdk:net_af_packet0,iface=eth0"])
def test_probes_of_another_size_need_no_restart(fleet, network, port):
    hosts = network.pair()
    daemon, _ = wait_healthy(fleet.on_hosts(hosts, "--port", port, "--poll", "sleep", "--cadence", "50ms"))
    hosts[1].nft("table netdev sizes { counter sized {}; chain in { "
                 "type filter hook ingress device eth0 priority 0; udp length 1208 counter name sized; }; }")
    result = json.loads(daemon.sonde("matrix", "--json", *LENIENT, "--probe-size", "1200",
                                     "--cadence", "2ms").stdout)
    assert result["probe_bytes"] == 1200 and [cell["completed"] for cell in result["cells"]] == [20, 20]
    counter = json.loads(hosts[1].run("nft", "-j", "list counter netdev sizes sized").stdout)["nftables"][-1]
    assert counter["counter"]["packets"] >= 2 * 20 * 3  # its requests and its replies
    assert "at most 1472 bytes" in daemon.sonde("matrix", "--probe-size", "1473", status=2).stderr


@needs_root
def test_larger_probes_give_a_user_no_more_bytes_a_second(fleet):
    daemon, _ = wait_healthy(fleet.on_loopback(2))
    large = ("--json", *LENIENT, "--probe-size", "8192")
    assert 8192 / json.loads(as_nobody(daemon, *large, status=0).stdout)["cadence_ns"] <= 144 / 10000
    assert "only root" in as_nobody(daemon, *large, "--cadence", "500us", status=1).stdout
    assert json.loads(daemon.sonde("matrix", *large).stdout)["cadence_ns"] == 100000


@needs_root
def test_it_has_the_serial_numbers_of_hosts_whose_daemons_are_not_root(fleet):
    by_root, by_unit = fleet.on_loopback(2, "--user", "nobody", start=False)
    for daemon, then in ((by_root, "echo SN-0 > product_serial && chmod 400 product_serial"),
                         (by_unit, "true")):
        daemon.prefix = ["unshare", "-m", "sh", "-c",
                         "cp -a /sys/class/net $0 && mount -t tmpfs tmpfs /sys/class && "
                         "cp -a $0 /sys/class/net && "
                         f"mkdir -p /sys/class/dmi/id && cd /sys/class/dmi/id && {then} && exec \"$@\"",
                         fleet.folder / f"{daemon.name}.net"]
    by_unit.dir.mkdir()
    os.chown(by_unit.dir, NOBODY, NOBODY)
    (by_unit.dir / "serial").write_text("SN-1\n")
    wait_healthy([by_root.start(), by_unit.start()])
    result = json.loads(by_root.sonde("matrix", "--json", *LENIENT).stdout)
    assert [host["serial"] for host in result["hosts"]] == ["SN-0", "SN-1"]
