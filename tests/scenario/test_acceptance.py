# SPDX-License-Identifier: BSD-3-Clause
"""The bandwidth test on shaped links, with iperf3 beside it."""

import json
import subprocess

import pytest

from lab.acceptance import TCP_PAYLOAD_SHARE, Rack, cells_by_pair, faults_of, shape, wait_healthy
from lab.programs import sonde, wait_for


def iperf3_gbps(rack, src, dst):
    address = f"10.77.1.{dst + 1}"
    with subprocess.Popen([*rack.hosts[dst].prefix, "iperf3", "-s", "-1", "-B", address],
                          stdout=subprocess.DEVNULL) as server:
        try:
            wait_for("its socket", lambda: ":5201 " in rack.hosts[dst].run("ss", "-Htln").stdout)
            report = rack.hosts[src].run("iperf3", "-J", "-c", address, "-t", "3", "-P", "4").stdout
        finally:
            server.kill()
    return json.loads(report)["end"]["sum_received"]["bits_per_second"] / 1e9


def test_a_10_gbps_port_shaped_to_20_mbps_fails_by_default(fleet, network):
    rack = Rack(fleet, network, 3)
    rack.shape_sending(1, 20)
    rack.shape_receiving(1, 20)
    done = rack.daemons[0].sonde("matrix", "--bandwidth", "--json", status=1)
    print(rack.daemons[0].sonde("matrix", "--status", status=1).stdout)
    assert faults_of(json.loads(done.stdout)) == [("low_bandwidth", "port", "n1", "both", True)]


def test_it_agrees_with_iperf3(fleet, network):
    """One direction queues in the sender, and the other in the switch."""
    rack = Rack(fleet, network, 2)
    rack.shape_sending(0, 20)
    rack.shape_receiving(0, 300)
    own, peer = ({(0, 1): 0, (1, 0): 0} for _ in range(2))
    # A busy CPU can only lower a figure, so each program's best one counts.
    for _ in range(3):
        cells = cells_by_pair(rack.test("--min-link-ratio", "0", "--min-peer-ratio", "0"))
        for src, dst in own:
            own[src, dst] = max(own[src, dst], cells[f"n{src}n{dst}"]["gbps"])
            peer[src, dst] = max(peer[src, dst], iperf3_gbps(rack, src, dst))
        print(f"Gb/s: sonde {own}, iperf3 {peer}")
        if own == pytest.approx(peer, rel=0.05):
            break
    assert own == pytest.approx(peer, rel=0.05)


def test_an_incast_is_a_real_load_and_no_fault(fleet, network):
    """The last host takes no part, but its probes to the server share the overflowing queue."""
    rack = Rack(fleet, network, 5, "--window", "1s")
    rack.shape_receiving(0, 40, queue="5ms")
    result = rack.test("--servers", "n0", "--nodes", "n[0-3]", "--min-link-ratio", "0", "--duration", "2s")
    print(rack.daemons[0].sonde("matrix", "--status").stdout)
    full = 0.04 * TCP_PAYLOAD_SHARE
    assert result["ports"][0]["incast_gbps"] == pytest.approx(full, rel=0.1)
    assert sum(cell["gbps"] for cell in result["cells"]) == pytest.approx(full, rel=0.1)
    for cell in result["cells"]:
        assert cell["alone_gbps"] == pytest.approx(full, rel=0.1)
        # On so slow a link, the probes of three hosts can queue behind each other even without load.
        assert cell["loaded_rtt_ns"]["p50"] > max(2e6, 2 * cell["rtt_ns"]["p50"])

    assert rack.daemons[4].telemetry()["bandwidth_test"]
    assert rack.daemons[0].query("diagnose")["faults"] == []
    wait_for("the notice's end", lambda: not any(d.telemetry()["bandwidth_test"] for d in rack.daemons), 10)
    for daemon in rack.daemons:
        daemon.wait_state()
        assert {record["state"] for record in daemon.records("health")} == {"healthy"}
        assert daemon.records("incident") == []
    journals = [daemon.dir / "journal.jsonl" for daemon in rack.daemons]
    assert json.loads(sonde("diagnose", "--json", *journals).stdout)["faults"] == []


def test_a_fault_that_was_open_stays_so_while_another_rack_is_tested(fleet, network):
    rack = Rack(fleet, network, 4)
    reference = rack.daemons[0]
    rack.shape_sending(0, 10)
    rack.shape_sending(1, 10)
    rack.hosts[3].nft("table ip wall { chain in { type filter hook input priority 0; "
                      'iifname "eth1" meta l4proto udp drop; }; }')

    def at_n3(query):
        return [fault for fault in reference.query(query).get("faults", [])
                if (fault["node"], fault["kind"]) == ("n3", "dead")]

    wait_for("the incident", lambda: at_n3("incidents"))
    reference.sonde("matrix", "--bandwidth", "--nodes", "n[0-1]", "--duration", "8s", "--threshold", "1s",
                    "--min-link-ratio", "0", "--min-peer-ratio", "0", "--detach")
    wait_for("the notice", lambda: reference.telemetry()["bandwidth_test"])

    def has_ended():
        assert at_n3("faults") and at_n3("diagnose") and at_n3("incidents")[0]["open"]
        return not reference.telemetry()["bandwidth_test"]

    wait_for("the notice's end", has_ended, 60, interval=0.5)
    rack.hosts[3].nft("delete table ip wall")
    wait_for("the incident's end", lambda: not at_n3("incidents")[0]["open"], 60, interval=0.5)
    assert at_n3("incidents")[0]["count"] == 1


def test_a_cancelled_test_stops_its_load_at_once(fleet, network):
    rack = Rack(fleet, network, 2)
    rack.shape_sending(0, 10)
    rack.daemons[0].sonde("matrix", "--bandwidth", "--duration", "10s", "--detach")
    wait_for("the load", lambda: sum("ESTAB" in line for line in rack.tcp_sockets()) == 8)
    assert rack.daemons[1].telemetry()["bandwidth_test"]
    result = json.loads(rack.daemons[0].sonde("matrix", "--cancel", "--json", status=1).stdout)
    assert {cell["bandwidth"] for cell in result["cells"]} == {"untested"}
    wait_for("no socket of the test", lambda: rack.tcp_sockets() == [], 5)


def test_the_load_ends_by_itself_when_the_leader_dies(fleet, network):
    rack = Rack(fleet, network, 3)
    rack.shape_sending(1, 10)
    rack.daemons[0].sonde("matrix", "--bandwidth", "--nodes", "n[1-2]", "--duration", "2s", "--detach")
    wait_for("the load", lambda: sum("ESTAB" in line for line in rack.tcp_sockets()) == 8)
    rack.daemons[0].kill()
    wait_for("no socket of the test", lambda: rack.tcp_sockets() == [], 15)
    wait_for("the notice's end", lambda: not any(d.telemetry()["bandwidth_test"] for d in rack.daemons[1:]))


def test_a_firewall_leaves_a_port_untested_and_dpdk_ports_use_the_kernels_interface(fleet, network):
    hosts = network.pair()
    daemons = fleet.on_hosts(hosts, "--port", "dpdk:net_af_packet0,iface=eth0", "--poll", "sleep",
                             "--allow-bandwidth")
    for host in hosts:
        shape(host, "eth0", 20)
    hosts[1].nft("table ip wall { chain in { type filter hook input priority 0; "
                 "tcp flags == syn tcp dport != 7770 drop; }; }")
    result = json.loads(wait_healthy(daemons)[0].sonde("matrix", "--bandwidth", "--json", "--threshold", "1s",
                                                       "--min-link-ratio", "0", status=1).stdout)
    walled, open_ = result["cells"]
    assert walled["state"] == "untested" and "firewall" in walled["reason"] and result["faults"] == []
    assert open_["gbps"] == pytest.approx(0.02 * TCP_PAYLOAD_SHARE, rel=0.2)
