# SPDX-License-Identifier: BSD-3-Clause
"""`sonde matrix --bandwidth` on Soft-RoCE, with ib_write_bw on the same devices."""

import json
import subprocess

import pytest

from lab.acceptance import cells_by_pair, faults_of
from lab.daemon import free_ports
from lab.programs import run, wait_for

PACE = ("--json", "--cadence", "20ms", "--exchanges", "20", "--threshold", "1s")


def ib_write_bw_gbps(src, dst):
    common = ["ib_write_bw", "-F", "-x", "1", "-s", "65536", "-n", "100", "-u", "18",
              "-p", str(free_ports(1)[0])]
    with subprocess.Popen([*common, "-d", dst.device], stdout=subprocess.DEVNULL) as listening:
        try:
            wait_for("its socket", lambda: f":{common[-1]} " in run("ss", "-Htln").stdout, 60)
            lines = run(*common, "-d", src.device, "127.0.0.1").stdout.splitlines()
        finally:
            listening.kill()
    return float(lines[-2].split()[3]) * 8 * 2**20 / 1e9


def reliable_pairs():
    pairs = json.loads(run("rdma", "-j", "resource", "show", "qp").stdout)
    return [pair for pair in pairs if pair["type"] == "RC"]


def test_rdma_writes_find_the_slow_port_and_agree_with_ib_write_bw(soft_roce, fleet):
    ports = soft_roce(3)
    daemons = fleet.on_loopback(3, "--cadence", "500ms", "--allow-bandwidth", start=False)
    for daemon, port, mbps in zip(daemons, ports, (16, 8, 16)):
        # Slow enough for an emulated CPU, and with room for all that is in flight.
        run("tc", "qdisc", "add", "dev", port.interface, "root", "netem", "rate", f"{mbps}mbit",
            "limit", "10000")
        daemon.arguments += ["--port", f"verbs:{port.device}:1"]
        daemon.start()
    for daemon in daemons:
        daemon.wait_state(timeout=120)

    result = json.loads(daemons[0].sonde("matrix", *PACE, "--bandwidth", "--duration", "4s",
                                         "--min-link-ratio", "0", "--probe-size", "1000", status=None,
                                         timeout=300).stdout)
    print(daemons[0].sonde("matrix", "--status", status=None).stdout)
    assert faults_of(result) == [("low_bandwidth", "port", "n1", "out", True)]
    wait_for("no queue pair of the test", lambda: reliable_pairs() == [])
    # The faster ports are often held back by the emulation, which varies from one moment to the next.
    own, peer = cells_by_pair(result)["n1n0"]["gbps"], ib_write_bw_gbps(ports[1], ports[0])
    print(f"sonde {1e3 * own:.2f} Mb/s, ib_write_bw {1e3 * peer:.2f} Mb/s")
    assert own == pytest.approx(peer, rel=0.05)
