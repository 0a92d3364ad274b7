# SPDX-License-Identifier: BSD-3-Clause
"""`sonde matrix` and `sonde check --fleet` with real daemons."""

import contextlib
import csv
import io
import json
import os
import pty
import select
import signal
import subprocess

import pytest

from lab.programs import BUILD, sonde, wait_for
from lab.scheduling import Line

# No round trip on a busy machine should count as slow.
LENIENT = ("--threshold", "1s", "--cadence", "500us", "--exchanges", "20")
ENDLESS = ("--cadence", "100ms", "--exchanges", "100")


def states(daemon):
    """From the roster, which a matrix goes by. `fleet` shows a newcomer a moment sooner."""
    roster = daemon.query("members")
    return [roster["states"][name] for name in roster["members"]]


def ready(daemons):
    """A member that has yet to join would be left out."""
    for daemon in daemons:
        wait_for("the roster", lambda: states(daemon).count("active") == len(daemons))
    return daemons


@pytest.fixture
def daemons(fleet):
    return ready(fleet.on_loopback(4, "--cadence", "50ms"))


def matrix(daemon, *words, status=0):
    return json.loads(daemon.sonde("matrix", "--json", *words, status=status).stdout)


def pairs(result, state="ok"):
    return {cell["src"] + cell["dst"] for cell in result["cells"] if cell["state"] == state}


def test_patterns_threshold_and_formats(daemons):
    mesh = matrix(daemons[1], *LENIENT)
    assert len(pairs(mesh)) == 12 and {host["state"] for host in mesh["hosts"]} == {"COMPLETED"}
    for cell in mesh["cells"]:
        assert 0 < cell["rtt_ns"]["min"] <= cell["rtt_ns"]["p50"] <= cell["rtt_ns"]["p99"]
        assert cell["one_way_doubt_ns"] > 0 and cell["loss_ratio"] == 0
    assert pairs(matrix(daemons[0], *LENIENT, "--servers", "n3", "--nodes", "n[1-3]")) == {
        "n1n3", "n2n3"}
    paired = matrix(daemons[0], *LENIENT, "--pattern", "pairs", "--threshold", "1ns", status=1)
    assert pairs(paired, "slow") == {"n0n1", "n1n0", "n2n3", "n3n2"}

    table = daemons[1].sonde("matrix", "--status").stdout
    assert "Passed: 12 of 12 pairs ok" in table and "\033" not in table
    rows = list(csv.DictReader(io.StringIO(daemons[1].sonde("matrix", "--status", "--csv").stdout)))
    assert [int(row["rtt_ns_p50"]) for row in rows] == [c["rtt_ns"]["p50"] for c in mesh["cells"]]
    for daemon in daemons:
        daemon.wait_state()


@pytest.mark.parametrize("words, message", [
    (("--nodes", "n9"), "n9 is not in the member list"),
    (("--nodes", "n0"), "gives no pair"),
    (("--pattern", "incast"), "needs servers"),
    (("--servers", "n7"), "n7 is not among the nodes"),
    (("--exchanges", "10000", "--cadence", "1s"), "fewer exchanges"),
    (("--peers", "1"), "--peers"),
    (("--status", "--threshold", "1us"), "keeps the settings"),
])
def test_bad_requests(fleet, words, message):
    daemon, = fleet.on_loopback(1)
    daemon.query("health_check")
    assert message in daemon.sonde("matrix", *words, status=2).stderr


def test_a_dead_host_is_shown_and_the_rest_is_measured(daemons, tmp_path):
    daemons[2].kill()
    with subprocess.Popen([BUILD / "sonde", "check", "--fleet", "--json", "--watch", "0", "--dir",
                           daemons[0].dir], stdout=subprocess.PIPE) as check:
        result = matrix(daemons[0], *LENIENT, status=1)
        checked = [host["state"] for host in json.load(check.stdout)["hosts"]]
    assert check.returncode == 1 and checked == ["healthy", "healthy", "unreachable", "healthy"]
    assert [host["node"] for host in result["hosts"] if host["state"] == "ERROR"] == ["n2"]
    assert (len(pairs(result)), len(pairs(result, "dead"))) == (6, 6)
    saved = tmp_path / "matrix.json"
    saved.write_text(json.dumps(result, indent=2))
    fault, = json.loads(sonde("diagnose", "--json", saved, status=1).stdout)["faults"]
    assert (fault["kind"], fault["node"]) == ("stalled", "n2")


def test_members_that_are_away_fail_it_only_if_named(fleet):
    daemons = fleet.on_loopback(5, "--cadence", "50ms", start=False)
    ready([daemon.start() for daemon in daemons[:4]])
    daemons[3].stop()
    wait_for("its leaving", lambda: states(daemons[0])[3:] == ["left", "absent"])
    result = matrix(daemons[0], *LENIENT)
    assert len(pairs(result)) == 6 and result["coverage"]["hosts_left_out"] == 2
    table = daemons[0].sonde("matrix", "--status").stdout
    assert "that have left (1): n3\n" in table and "never joined (1): n4\n" in table
    named = matrix(daemons[0], *LENIENT, "--nodes", "n[1-3]", status=1)
    assert [host["state"] for host in named["hosts"]] == ["COMPLETED", "COMPLETED", "ERROR"]


def test_a_busy_host_is_not_taken_for_dead(daemons):
    with contextlib.ExitStack() as stack:
        for _ in range(60):
            stack.enter_context(Line(daemons[2])).send("survey", watch_ms=60000)
        wait_for("a full house", lambda: daemons[2].query("survey", watch_ms=0).get("code") == "busy")
        for query_type in ("check", "matrix_start"):
            reply = daemons[0].query(query_type, watch_ms=0)
            assert reply["code"] == "busy" and "n2: too many surveys" in reply["error"]


def test_rounds_overlap_under_a_limit_on_pairs_and_a_sample_says_what_it_covered(fleet, tmp_path):
    daemons = ready(fleet.on_loopback(6, "--cadence", "250ms", "--graph", "star"))
    result = matrix(daemons[0], *LENIENT, "--parallel", "4")
    assert len(pairs(result)) == result["pairs_done"] == 30
    assert not result["coverage"]["sampled"]

    sample = matrix(daemons[0], *LENIENT, "--peers", "3")
    said = "a sample of 18 out of 30 pairs, with 3 peers a port; 6 of 6 ports completed an exchange"
    assert sample["coverage"] == {"sampled": True, "pairs_possible": 30, "ports": 6, "summary": said,
                                  "ports_answered": 6, "hosts_left_out": 0, "peers_min": 3, "peers_max": 3}
    assert len(pairs(sample)) == 18 and {pair[2:] + pair[:2] for pair in pairs(sample)} == pairs(sample)
    (saved := tmp_path / "matrix.json").write_text(json.dumps(sample))
    assert said in daemons[0].sonde("matrix", "--status").stdout
    assert said in sonde("diagnose", saved).stdout and said in sonde("report", "-o", "-", saved).stdout


def measuring(daemons):
    """More edges than the six standing ones, each of which both its ends list."""
    return sum(len(daemon.telemetry()["edges"]) for daemon in daemons) > 12


def test_timeout_interrupt_and_hangup_leave_nothing_running(daemons):
    result = matrix(daemons[0], *ENDLESS, "--timeout", "500ms", status=1)
    assert result["state"] == "timed_out" and len(pairs(result, "unmeasured")) == 12
    for number in (signal.SIGINT, signal.SIGKILL):
        wait_for("the edges' end", lambda: not measuring(daemons), timeout=8)
        terminal, screen = pty.openpty()
        with subprocess.Popen([BUILD / "sonde", "matrix", "--json", "--dir", daemons[0].dir,
                               *ENDLESS], stdout=subprocess.PIPE, stderr=screen) as command:
            shown = b""
            while shown.count(b"PAIRS DONE") < 2:
                assert select.select([terminal], [], [], 30)[0], shown
                shown += os.read(terminal, 4096)
            assert b"RUNNING" in shown and b"\033[J" in shown
            wait_for("measuring edges", lambda: measuring(daemons))
            command.send_signal(number)
            output = command.stdout.read()
        os.close(terminal)
        os.close(screen)
        assert number == signal.SIGKILL or json.loads(output)["state"] == "cancelled"
        wait_for("cancelling", lambda: daemons[0].query("matrix_status")["state"] == "cancelled")
    wait_for("the edges' end", lambda: not measuring(daemons), timeout=8)


def test_it_can_be_started_left_and_polled(daemons):
    started = matrix(daemons[0], *LENIENT, "--detach")
    followed = matrix(daemons[0], "--attach")
    assert followed["run"] == started["run"] and len(pairs(followed)) == 12
    matrix(daemons[0], *ENDLESS, "--detach")
    assert matrix(daemons[0], "--status", status=1)["state"] == "running"
    assert daemons[1].query("measure", pairs=[], node="n0")["code"] == "forbidden"
    assert daemons[0].query("matrix_cancel", run=123)["code"] == "bad_request"
    assert "already leading" in daemons[0].sonde("matrix", status=1).stderr
    assert matrix(daemons[0], "--cancel", status=1)["state"] == "cancelled"
    matrix(daemons[0], *ENDLESS, "--detach")
    daemons[0].stop()


def test_rails_that_are_not_routed_to_each_other(fleet, network):
    hosts = [network.host() for _ in range(2)]
    for rail in range(2):
        network.switch(hosts, rail)
    daemons = ready(fleet.on_hosts(hosts, "--port", "udp:eth[0-1]", "--cadence", "50ms"))
    result = matrix(daemons[0], *LENIENT)
    assert len(result["cells"]) == 12
    for cell in result["cells"]:
        if cell["src"] != cell["dst"]:
            assert cell["state"] == ("ok" if cell["src_port"] == cell["dst_port"] else "unrouted")
    assert len(matrix(daemons[0], *LENIENT, "--pattern", "rail")["cells"]) == 4


def test_a_link_that_swallows_only_large_packets_fails_its_pairs(fleet, network):
    hosts = [network.host() for _ in range(4)]
    switch = network.switch(hosts)
    daemons = ready(fleet.on_hosts(hosts, "--port", "udp:eth0", "--paths", "4", "--cadence", "50ms"))
    for cell in matrix(daemons[0], *LENIENT)["cells"]:
        assert (cell["large_sent_forward"], cell["large_sent_backward"]) == (8, 8)

    switch.nft("add table bridge cut\n"
               "add chain bridge cut through { type filter hook forward priority 0; }\n"
               "add rule bridge cut through oif p2 meta l4proto udp meta length > 1400 drop\n")
    result = matrix(daemons[0], *LENIENT, status=1)
    for cell in result["cells"]:
        lost = [cell.get(f"large_lost_{way}", 0) for way in ("forward", "backward")]
        assert lost == [8 * (cell[end] == "n2") for end in ("dst", "src")]
        assert (cell["state"], cell["loss_ratio"]) == ("mtu" if any(lost) else "ok", 0)
    assert [(fault["kind"], fault["node"]) for fault in result["faults"]] == [("mtu", "n2")]
    assert "6 of 12 pairs ok against 1.00 s, 6 mtu" in daemons[0].sonde("matrix", "--status", status=1).stdout


def two_ports_on_one_subnet(fleet, network, accept_local, second="udp:eth1"):
    hosts = [network.host() for _ in range(2)]
    switch = network.switch(hosts)
    for index, host in enumerate(hosts):
        network.cable(switch, f"q{index}", host, "eth1")
        switch.ip(f"link set q{index} master br0 up")
        host.bring_up("eth1", f"10.77.0.{index + 101}/24")
        for name, value in (("arp_ignore", 1), ("arp_announce", 2), ("rp_filter", 2),
                            ("accept_local", accept_local)):
            host.run("sh", "-c", f"echo {value} > /proc/sys/net/ipv4/conf/all/{name}")
    return hosts, ready(fleet.on_hosts(hosts, "--port", "udp:eth0", "--port", second, "--poll",
                                       "sleep", "--cadence", "50ms"))


@pytest.mark.parametrize("second", ["udp:eth1", "dpdk:net_af_packet0,iface=eth1"])
def test_pairs_that_the_kernel_drops_within_a_host_are_unrouted(fleet, network, second):
    _, daemons = two_ports_on_one_subnet(fleet, network, accept_local=0, second=second)
    for cell in matrix(daemons[0], *LENIENT)["cells"]:
        assert cell["state"] == ("unrouted" if cell["src"] == cell["dst"] else "ok")
        assert ("accept_local" in cell.get("reason", "")) == (cell["state"] == "unrouted")
    alone = matrix(daemons[0], *LENIENT, "--nodes", "n0", status=1)
    assert [cell["state"] for cell in alone["cells"]] == 2 * ["unrouted"]
    assert alone["faults"] == []
    assert "accept_local" in daemons[0].sonde("matrix", *LENIENT, "--nodes", "n0", status=1).stdout


def test_udp_pairs_that_the_kernel_accepts_within_a_host_are_judged(fleet, network):
    hosts, daemons = two_ports_on_one_subnet(fleet, network, accept_local=1)
    assert {cell["state"] for cell in matrix(daemons[0], *LENIENT)["cells"]} == {"ok"}
    hosts[0].nft("add table ip cut\nadd chain ip cut in { type filter hook input priority 0; }\n"
                 "add rule ip cut in iif eth1 ip saddr 10.77.0.1 drop\n")
    for cell in matrix(daemons[0], *LENIENT, status=1)["cells"]:
        assert cell["state"] == ("dead" if cell["src"] == cell["dst"] == "n0" else "ok")
        assert "reason" not in cell


def test_over_dpdk_outside_the_standing_graph(fleet, network):
    hosts = [network.host() for _ in range(3)]
    network.switch(hosts)
    daemons = ready(fleet.on_hosts(hosts, "--port", "dpdk:net_af_packet0,iface=eth0", "--poll",
                                   "sleep", "--graph", "star", "--cadence", "50ms"))
    assert len(pairs(matrix(daemons[0], *LENIENT))) == 6
