# SPDX-License-Identifier: BSD-3-Clause
"""`sonde check-card`, on virtual cables."""

import base64
import json
import os
import signal
import subprocess

import pytest

from lab.programs import BUILD, sonde, wait_for

PORTS = ["udp:eth1", "udp:eth2"]


@pytest.fixture
def host(network):
    """Its eth1 and eth2 are cabled together. The cable of eth3 leads to a port without an address."""
    host = network.host()
    network.cable(host, "eth1", host, "eth2")
    network.cable(host, "eth3", host, "eth4")
    for number in (1, 2, 3):
        host.bring_up(f"eth{number}", f"10.77.0.{number}/24")
    host.ip("link set eth4 up")
    host.run("sysctl", "net.ipv4.conf.all.accept_local=1", "net.ipv4.conf.all.rp_filter=2")
    return host


def check(host, folder, *words, status):
    """Returns what it printed, and the one file that it wrote."""
    done = host.run(BUILD / "sonde", "check-card", "--duration", "3s", *words, status=status, cwd=folder)
    [path] = folder.iterdir()
    assert f"Attach {path.name} " in done.stdout
    return done.stdout, json.loads(path.read_text())


def failures(report):
    failed = {item["check"]: item["found"] for item in report["checks"] if not item["ok"]}
    assert report["passed"] == (not failed)
    return failed


def edges(report):
    return [record for node in report["nodes"] for record in node["records"] if record["type"] == "edge"]


def test_a_veth_passes_with_the_kernels_stamps(network, tmp_path):
    """Over link-local addresses, which need no setting of the kernel."""
    host = network.host()
    network.cable(host, "eth1", host, "eth2")
    for number in (1, 2):
        host.ip(f"link set eth{number} addrgenmode none")
        host.bring_up(f"eth{number}", f"fe80::{number}/64 nodad")
    _, report = check(host, tmp_path, *PORTS, "--stamps", "kernel", status=0)
    assert not failures(report)
    assert {item["check"] for item in report["checks"]} == {
        "port", "run", "estimates", "intervals", "stamps", "stamp_counters", "loss", "round_trip", "mtu"}
    assert sum(edge["status"] == "ok" for edge in edges(report)) >= 3
    assert report["system"]["kernel"] == os.uname().release
    assert [nic["netdev"] for nic in report["nics"]["during"]] == ["eth1", "eth2"]


def test_memif_fails_only_for_want_of_nic_stamps(network, tmp_path):
    ports = [f"dpdk:net_memif0,role={role},socket=card" for role in ("server", "client")]
    _, report = check(network.host(), tmp_path, *ports, status=1)
    assert failures(report) == {
        "stamps": f"{ports[1]} has user stamps on transmit and user on receive, but --stamps is nic"}
    assert len(edges(report)) >= 3


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "closed terminal"])
def test_an_interrupted_check_is_reported_with_no_key(host, tmp_path, ending):
    """Neither the key of the run, nor one that the user gives to the daemons."""
    sonde("keygen", tmp_path / "key")
    with subprocess.Popen([*host.prefix, BUILD / "sonde", "check-card", *PORTS, "-o", "report", "--",
                           "--key-file", "key"], cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)},
                          start_new_session=True) as running:
        try:
            wait_for("a window", lambda: any('"type":"edge"' in journal.read_text()
                                             for journal in tmp_path.glob("*/n0/journal.jsonl")))
            secrets = [bytes.fromhex(path.read_text().split()[-1]) for path in tmp_path.rglob("*key")]
        finally:
            os.killpg(running.pid, ending)
    assert running.returncode == 1 and sorted(os.listdir(tmp_path)) == ["key", "report"]
    written = (tmp_path / "report").read_bytes()
    report = json.loads(written)
    assert failures(report)["run"] == "it was interrupted"
    assert any(edge["completed"] > 0 for edge in edges(report))
    assert all(node["log"] and "keys" not in node["telemetry"] for node in report["nodes"])
    assert [len(secret) for secret in secrets] == [32, 32]
    for piece in (secret[start:start + 6] for secret in secrets for start in range(27)):
        assert piece.hex().encode() not in written.lower() and base64.b64encode(piece) not in written


def test_a_port_that_cannot_open_is_explained(host, tmp_path):
    shown, report = check(host, tmp_path, "udp:eth1", "udp:eth9", status=1)
    assert "udp:eth9" in "".join(item["found"] for item in report["checks"] if not item["ok"])
    assert any("eth9" in line and line in shown for line in report["nodes"][1]["log"])
    assert {"eth1", "eth2"} < {nic["nic"] for nic in report["doctor"]["nics"]}


def test_probes_take_the_cable_and_no_short_cut_within_the_host(host, tmp_path):
    _, report = check(host, tmp_path, "udp:eth1", "udp:eth3", "--stamps", "user", status=1)
    assert "cabled together?" in failures(report)["run"]


def test_a_kernel_that_drops_its_own_packets_is_named(host, tmp_path):
    host.run("sysctl", "net.ipv4.conf.all.accept_local=0")
    _, report = check(host, tmp_path, *PORTS, status=1)
    assert "accept_local=1" in failures(report)["run"]


@pytest.mark.parametrize("words, complaint", [
    (["udp:eth1"], "name two ports"),
    ([*PORTS, "udp:eth3"], "name two ports"),
    (["udp:eth1", "udp:eth1"], "named twice"),
    (["udp:eth1", "udp:eth*"], "several ports"),
    (["auto", "udp:eth1"], "several ports"),
    (["eth1", "eth2"], "udp:"),
    ([*PORTS, "-o", "absent/report.json"], "absent"),
])
def test_bad_input_is_refused_before_anything_runs(host, tmp_path, words, complaint):
    done = host.run(BUILD / "sonde", "check-card", *words, status=None, cwd=tmp_path)
    assert done.returncode != 0 and complaint in done.stderr and "probing" not in done.stderr
    assert not list(tmp_path.iterdir())
