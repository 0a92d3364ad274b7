# SPDX-License-Identifier: BSD-3-Clause
"""What a service needs of sonded: --check-config, word to its supervisor, and few privileges."""

import json
import os
import re
import socket
from pathlib import Path

import pytest

from lab.programs import BUILD, ROOT, run, sonde, wait_for

CAPABILITIES = {"chown": 0, "dac_override": 1, "net_admin": 12, "net_raw": 13, "ipc_lock": 14}
EXAMPLES = ROOT / "config/examples"


@pytest.fixture
def check(tmp_path):
    sonde("keygen", tmp_path / "key")

    def checked(config, *words, status=0):
        if isinstance(config, dict):
            (tmp_path / "config.json").write_text(json.dumps(config))
            config = "config.json"
        done = run(BUILD / "sonded", "--check-config", "--config", config, "--key-file", "key",
                   *words, status=status, cwd=tmp_path)
        return json.loads(done.stdout) if status == 0 else done.stderr

    return checked


def test_check_config_prints_what_is_in_force_and_makes_nothing(check, tmp_path):
    config = {"nodes": "a,b", "dir": "run", "cadence": "1ms", "window": "2s",
              "overrides": {"b": {"cadence": "3ms", "port": "udp:absent0"}}}
    settings = check(config, "--name", "b", "--window", "1s")
    assert (settings["cadence"], settings["window"], settings["holdover"]) == ("3ms", "1s", "30s")
    assert check(config, "--name", "a")["cadence"] == "1ms"
    assert check({**config, "port": None}, "--name", "a")["port"] == ["auto"]
    assert not (tmp_path / "run").exists()
    assert check(settings) == settings


@pytest.mark.parametrize("wrong, complaint", [
    ({"overrides": {"b": {"cadense": "1ms"}}}, "overrides for b"),
    ({"reference": "z"}, "--reference"),
    ({"reduce_batch_above": 0.99}, "reduce-batch-above"),
    ({"resource": "disk"}, "--resource"),
    ({"topology": "missing.xml"}, "missing.xml"),
    ({"user": "no-such-user"}, "--user"),
    ({"overrides": {"b": {"address": "10.0.0.2/99"}}}, "overrides for b"),
    ({"port": []}, "empty list"),
    ({"port": ["udp:e[0-3]", "udp:e2"]}, "udp:e2 is named twice"),
    ({"zmq": "*:5555", "zmq_key_file": "key"}, "the cluster's secret"),
    ({"zmq": "127.0.0.1"}, "ADDRESS:PORT"),
    ({"zmq": "*:5555"}, "beyond loopback"),
    ({"metrics_file": "sonde.txt"}, ".prom"),
    ({"chrony_socket": "x" * 108}, "--chrony-socket"),
    ({"cores": "0-"}, "not a list of CPUs"),
    ({"check_config": True}, "unknown key"),
])
def test_check_config_refuses_what_a_start_would(check, wrong, complaint):
    assert complaint in check({"nodes": "a,b", "name": "a", **wrong}, status=2)


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_the_examples_are_valid(check, example):
    assert check(example, "--name", "gpu02")["port"] != ["auto"]


def test_the_supervisor_hears_of_readiness_sync_life_and_the_stop(fleet):
    first, second = fleet.on_loopback(2, "--window", "250ms", start=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        def hear(line):
            wait_for(line, lambda: line in supervisor.recv(999).decode().split("\n"), interval=0)

        supervisor.bind(str(fleet.folder / "notify"))
        supervisor.settimeout(30)
        second.prefix = ["env", f"NOTIFY_SOCKET={fleet.folder}/notify", "WATCHDOG_USEC=400000"]
        second.start()
        hear("READY=1")
        second.sonde("query", '{"type": "health_check"}')
        first.start()
        hear("STATUS=in sync")
        hear("WATCHDOG=1")
        second.stop()
        hear("STOPPING=1")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has capabilities to give up")
@pytest.mark.parametrize("words, kept", [
    (["--port", "udp:eth0"], ["net_admin", "net_raw"]),
    (["--port", "dpdk:net_af_packet0,iface=eth0"], ["net_admin", "net_raw", "ipc_lock"]),
    (["--port", "dpdk:net_memif0,role=server", "--socket-group", "nogroup"], ["chown"]),
], ids=["udp", "af_packet", "memif"])
@pytest.mark.parametrize("user, uid", [("root", 0), ("nobody", 65534)])
def test_every_thread_keeps_only_what_the_ports_need(fleet, network, words, kept, user, uid):
    daemon = fleet.on_hosts(network.pair(), *words, "--poll", "sleep", "--user", user,
                            start=False)[0].start()
    assert daemon.telemetry()["ports"][0]["state"] != "down"
    assert {path.stat().st_uid for path in [daemon.dir, *daemon.dir.iterdir()]} == {uid}
    allowed = sum(1 << CAPABILITIES[name] for name in (
        [*kept, "dac_override"] if user == "root" else set(kept) - {"chown"}))
    threads = list(Path(f"/proc/{daemon.process.pid}/task").iterdir())
    assert len(threads) > 3
    for thread in threads:
        status = dict(re.findall(r"(\w+):\t(\w+)", (thread / "status").read_text()))
        assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == allowed, status["Name"]
        assert (status["NoNewPrivs"], status["Uid"]) == ("1", str(uid))
