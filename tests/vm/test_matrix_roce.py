# SPDX-License-Identifier: BSD-3-Clause
"""`sonde check` and `sonde matrix` on Soft-RoCE, with ib_write_lat on the same devices."""

import json
import subprocess

from lab.daemon import free_ports
from lab.programs import run, sonde, wait_for

PACE = ("--json", "--cadence", "20ms", "--exchanges", "20", "--threshold", "1s")


def ib_write_lat_us(server, client):
    """The typical one-way latency, which it takes as half a round trip."""
    common = ["ib_write_lat", "-F", "-x", "1", "-n", "50", "-p", str(free_ports(1)[0])]
    with subprocess.Popen([*common, "-d", server.device], stdout=subprocess.DEVNULL) as listening:
        try:
            wait_for("its socket", lambda: f":{common[-1]} " in run("ss", "-Htln").stdout, 60)
            lines = run(*common, "-d", client.device, "127.0.0.1").stdout.splitlines()
        finally:
            listening.kill()
    return float(lines[-2].split()[4])


def test_check_and_matrix(soft_roce, fleet):
    ports = soft_roce(3)
    daemons = fleet.on_loopback(3, "--cadence", "200ms", start=False)
    for daemon, port in zip(daemons, ports):
        daemon.arguments += ["--port", f"verbs:{port.device}:1"]
        daemon.start()

    local = json.loads(sonde("check", "--json", "--port", "verbs:rxe*").stdout)
    nic, = (nic for nic in local["hosts"][0]["nics"] if nic["nic"] == ports[0].device)
    assert (nic["netdev"], nic["state"], nic["physical_state"], nic["rdma_mtu_bytes"]) == (
        ports[0].interface, "ACTIVE", "LinkUp", 1024)
    assert f"::ffff:{ports[0].address}" in [gid["gid"] for gid in nic["gids"]]

    for daemon in daemons:
        daemon.wait_state(timeout=120)
    wait_for("a clean check", lambda: daemons[0].query("check")["findings"] == [], 60)
    cells = json.loads(daemons[0].sonde("matrix", *PACE).stdout)["cells"]
    assert [cell["state"] for cell in cells] == ["ok"] * 6
    peer_us = ib_write_lat_us(ports[1], ports[0])
    assert peer_us > 0
    print(f"round trip: matrix {cells[0]['rtt_ns']['p50'] / 1e3:.0f} us,"
          f" ib_write_lat {2 * peer_us:.0f} us")

    run("ip", "link", "set", ports[2].interface, "down")
    wait_for("port down", lambda: daemons[2].telemetry()["ports"][0]["health"] == "down", 60)
    result = json.loads(daemons[0].sonde("matrix", *PACE, status=1).stdout)
    assert [(fault["kind"], fault["node"]) for fault in result["faults"]] == [("dead", "n2")]
    assert [(found["code"], found["nic"]) for found in result["findings"]] == [
        ("link_down", ports[2].device)]
