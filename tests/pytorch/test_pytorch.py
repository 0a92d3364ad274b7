# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align --check` and `sonde stragglers` on a real PyTorch job of three gloo ranks."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from lab.daemon import Clock
from lab.programs import ROOT, sonde, wait_for

PYTHON = Path(os.environ.get("SONDE_PYTORCH", ROOT / "build-pytorch")) / "bin/python"
STEPS = 30
COLLECTIVES = 2 * STEPS  # the gradients, and the loss


class Cluster:
    def __init__(self, network, fleet, folder):
        self.hosts = [network.host() for _ in range(3)]
        self.switch = network.switch(self.hosts)
        self.daemons = fleet.on_hosts(self.hosts, "--port", "udp:eth0", start=False)
        self.traces, self.journal = folder / "traces", folder / "journal.jsonl"
        self.traces.mkdir()
        for daemon in self.daemons:
            daemon.clock = Clock()  # PyTorch reads the true wall clock, so the daemons must too
            daemon.start()
        for daemon in self.daemons:
            daemon.wait_records("clock", 2, 60, status="ok")

    def train(self, sleeps_s=(0, 0, 0)):
        ranks = []
        try:
            for rank, host in enumerate(self.hosts):
                ranks.append(subprocess.Popen(
                    [*host.prefix, PYTHON, Path(__file__).with_name("job.py"),
                     self.traces / f"rank{rank}.json", f"--steps={STEPS}", f"--sleep-s={sleeps_s[rank]}"],
                    env={**os.environ, "RANK": str(rank), "WORLD_SIZE": "3", "GLOO_SOCKET_IFNAME": "eth0",
                         "MASTER_ADDR": self.hosts[0].address, "MASTER_PORT": "29500"}))
            assert [rank.wait(300) for rank in ranks] == [0, 0, 0]
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()
        for daemon in self.daemons:
            daemon.wait_records("clock", len(daemon.records("clock")) + 3, 60)
        end_ns = time.time_ns()
        wait_for("wall records", lambda: all(
            daemon.records("wall")[-1]["wall_ns"] > end_ns for daemon in self.daemons))
        self.daemons[0].sonde("journal", "--since", "1h", "-o", self.journal)

    def ask(self, *words):
        words = [*words, "--journal", self.journal, "--rank-hosts", "n[0-2]", self.traces]
        print(sonde(*words).stdout)
        return json.loads(sonde(*words, "--json").stdout)

    def check(self):
        check = self.ask("align", "--check")["check"]
        assert (check["collectives"], check["matched_by_order"]) == (COLLECTIVES, COLLECTIVES)
        assert check["impossible_after"] == 0


@pytest.fixture
def cluster(network, fleet, tmp_path):
    assert PYTHON.exists(), "`make test-pytorch` installs PyTorch"
    return Cluster(network, fleet, tmp_path)


def test_a_rank_that_sleeps(cluster):
    cluster.train(sleeps_s=(0, 0.1, 0))
    cluster.check()
    reply = cluster.ask("stragglers")
    worst = reply["ranks"][0]
    assert (reply["verdict"], worst["rank"], worst["node"]) == ("rank", 1, "n1")
    assert worst["times_last"] >= STEPS - 1
    assert worst["delay_caused_ns"] == pytest.approx(STEPS * 100e6, rel=0.2)


def test_a_rate_limited_link(cluster):
    cluster.switch.run("tc", "qdisc", "add", "dev", "p2", "root", "tbf", "rate", "20mbit",
                       "burst", "8000", "latency", "200ms")
    cluster.train()
    cluster.check()
    reply = cluster.ask("stragglers")
    assert reply["verdict"] == "network"
    assert {fault["node"] for fault in reply["faults"]} == {"n2"}
    # The ranks leave each collective far apart, and so enter the next one far apart.
    inherited_ns = sum(rank["delay_inherited_ns"] for rank in reply["ranks"])
    assert inherited_ns > 0.5 * sum(rank["delay_caused_ns"] for rank in reply["ranks"])
