# SPDX-License-Identifier: BSD-3-Clause
"""Real faults between namespaces. Control traffic is on eth0 and probes are on eth1."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys

import pytest

from lab import made_journal
from lab.daemon import Fleet
from lab.diagnosis import places, wait_named
from lab.network import Network
from lab.programs import sonde, wait_for

LISTENER = "7771"
FIELDS = ("kind", "scope", "node", "port", "peer", "direction")


class Fabric:
    def __init__(self, network, fleet):
        self.seed = fleet.seed
        self.hosts = [network.host() for _ in range(4)]
        network.switch(self.hosts, 0)
        self.switch = network.switch(self.hosts, 1)
        self.daemons = fleet.on_hosts(self.hosts, "--port", "udp:eth1", "--cadence", "4ms",
                                      "--window", "1s", "--slow-rtt", "2ms", "--udp-port", LISTENER)

    def drop(self, match):
        self.switch.nft("table bridge faults { chain forward { type filter hook forward priority 0;"
                        f" meta l4proto udp {match} drop; }}; }}")

    def mend(self):
        self.switch.nft("flush ruleset")

    def wait_named(self, *wanted):
        return wait_named(self.daemons[0], *wanted, fields=FIELDS, timeout=30, interval=0.2)

    def health(self):
        return [daemon.telemetry()["ports"][0]["health"] for daemon in self.daemons]

    def wait_healthy(self):
        """Returns each node's local time then. Its journal also holds what earlier tests did."""
        wait_for("health", lambda: set(self.health()) == {"healthy"})
        return {daemon.name: daemon.wait_state()["local_ns"] for daemon in self.daemons}

    def save_edges(self, path, since_ns):
        path.write_text("".join(json.dumps(edge) + "\n" for daemon in self.daemons
                                for edge in daemon.records("edge")
                                if edge["start_ns"] >= since_ns[edge["src"]]))
        return path

    def health_changes(self, index, since_ns):
        daemon = self.daemons[index]
        return [change for change in daemon.records("health")
                if change["t_ns"] >= since_ns[daemon.name]]


@pytest.fixture(scope="module")
def started_fabric():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Network() as network, Fleet() as fleet:
        fabric = Fabric(network, fleet)
        wait_for("six edges", lambda: fabric.daemons[0].query("diagnose")["edges"] == 6)
        yield fabric


@pytest.fixture
def fabric(started_fabric):
    print(f"SONDE_SEED={started_fabric.seed}")
    yield started_fabric
    started_fabric.mend()
    started_fabric.wait_named()


def test_loss_into_one_node(fabric, tmp_path):
    began_ns = fabric.wait_healthy()
    fabric.drop('oifname "p2" numgen random mod 100 < 5')
    wanted = ("lossy", "port", "n2", "udp:eth1", None, "in")
    fabric.wait_named(wanted)
    wait_for("n2 alone degraded",
             lambda: fabric.health() == ["healthy", "healthy", "degraded", "healthy"])
    assert "lossy" in wait_for("its record", lambda: fabric.health_changes(2, began_ns))[0]["reason"]
    assert "udp:eth1 is degraded: lossy" in fabric.daemons[2].sonde("status").stdout
    assert "lossy: n2 udp:eth1, inbound" in fabric.daemons[1].sonde("diagnose", status=1).stdout

    saved = tmp_path / "matrix.json"
    saved.write_text(fabric.daemons[0].sonde("matrix", "--json", "--threshold", "2ms", "--cadence",
                                             "500us", "--exchanges", "200", status=1).stdout)
    for path in (saved, fabric.save_edges(tmp_path / "journal.jsonl", began_ns)):
        faults = json.loads(sonde("diagnose", "--json", path, status=1).stdout)["faults"]
        lossy = [fault for fault in faults if fault["kind"] == "lossy"]
        # If the machine stalls, the journal has a gap, and the fault is listed on each side of it.
        assert set(places(lossy, FIELDS)) == {wanted}, (path, faults)
        assert 0.02 < max(lossy, key=lambda fault: fault.get("windows", 0))["loss_ratio"] < 0.09


def test_loss_one_way_on_one_pair(fabric):
    fabric.drop('iifname "p3" oifname "p1" numgen random mod 100 < 10')
    fabric.wait_named(("lossy", "pair", "n3", "udp:eth1", "n1", "out"))


def test_loss_for_one_source_port(fabric):
    sockets = fabric.hosts[1].run("ss", "-Huan").stdout.splitlines()
    source = min({line.split()[3].rsplit(":", 1)[1] for line in sockets} - {LISTENER})
    fabric.drop(f'iifname "p1" udp sport {source}')
    fault, = fabric.wait_named(("dead", "path", "n1", "udp:eth1", None, "out"))
    assert len(fault["paths"]) == 1


def test_a_queue_on_one_link(fabric):
    """A sender that blocks keeps the queue standing without overflowing it."""
    flood = ("import socket\ns = socket.socket(type=socket.SOCK_DGRAM)\n"
             "s.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 20000)\n"
             "for _ in range(100000): s.sendto(bytes(1400), ('10.77.1.4', 9))")
    fabric.switch.ip("addr add 10.77.1.100/24 dev br0")
    fabric.switch.run("tc", "qdisc", "add", "dev", "p3", "root", "tbf", "rate", "20mbit", "burst",
                      "3000", "limit", "1000000")
    with subprocess.Popen([*fabric.switch.prefix, sys.executable, "-c", flood]) as sender:
        try:
            fabric.wait_named(("slow", "port", "n3", "udp:eth1", None, "in"))
        finally:
            sender.kill()
            fabric.switch.run("tc", "qdisc", "del", "dev", "p3", "root")


def test_a_link_goes_down_and_recovers(fabric):
    began_ns = fabric.wait_healthy()
    fabric.switch.ip("link set p1 down")
    try:
        fabric.wait_named(("dead", "port", "n1", "udp:eth1", None, "both"))
        wait_for("n1 down", lambda: fabric.health()[1] == "down")
        report = fabric.daemons[0].sonde("check", "--fleet", "--watch", "0", status=1).stdout
        assert "error: n1 eth1: its link is not up" in report
    finally:
        fabric.switch.ip("link set p1 up")

    def recovery():
        states = [change["state"] for change in fabric.health_changes(1, began_ns)]
        return "down" in states and states[-1] == "healthy"

    wait_for("records of the fall and the recovery", recovery)
    for daemon in fabric.daemons:
        changes = daemon.records("health")
        assert [change["previous"] for change in changes] == [
            "unknown", *(change["state"] for change in changes[:-1])]


def test_a_stopped_daemon(fabric):
    fabric.daemons[3].signal(signal.SIGSTOP)
    try:
        fabric.wait_named(("stalled", "host", "n3", None, None, None))
    finally:
        fabric.daemons[3].signal(signal.SIGCONT)


def test_where_a_journal_ends_does_not_change_the_blame():
    pairs = sorted(itertools.combinations("abcd", 2), key=lambda pair: pair[1] != "d")
    lines = []
    for turn, (src, dst) in enumerate(3 * pairs):
        edge = json.loads(made_journal.edge_line(src, dst, 1000, 300 * (dst == "d"), random.Random(1)))
        end_ns = made_journal.START_NS + turn * made_journal.WINDOW_NS // len(pairs)
        edge.update(start_ns=end_ns - made_journal.WINDOW_NS, t_ns=end_ns, end_ns=end_ns,
                    logged_ns=end_ns)
        lines.append(json.dumps(edge) + "\n")
    for count in range(len(pairs), len(lines)):
        reply = json.loads(sonde("diagnose", "--json", "-", input="".join(lines[:count]), status=1).stdout)
        assert [(fault["scope"], fault["node"]) for fault in reply["faults"]] == [("port", "d")], count


@pytest.mark.parametrize("text, message", [
    ("", "holds no edge records"),
    ('{"pairs_done":3,"cells":[{"sr', "must be whole"),
    ('{"type":"edge","v":1}\n', "saved:1"),
    ('{"cells":[{"src":"a","dst":"b","sent":"many"}]}', 'cell 1: "sent" must be'),
])
def test_bad_files(tmp_path, text, message):
    (tmp_path / "saved").write_text(text)
    assert message in sonde("diagnose", tmp_path / "saved", status=2).stderr
