# SPDX-License-Identifier: BSD-3-Clause
"""Options, config files and keys: what starts a daemon, and what is said when it cannot."""

import json
import os

import pytest

from lab.daemon import free_ports
from lab.programs import BUILD, run


@pytest.fixture
def sonded(tmp_path):
    def start(*words, config=None, nodes=True, status=0, environment=()):
        if config is not None:
            text = config if isinstance(config, bytes) else json.dumps(config).encode()
            (tmp_path / "config.json").write_bytes(text)
            words += ("--config", "config.json")
        if nodes:
            words = ("--name", "a", "--nodes", f"a=127.0.0.1:{free_ports(1)[0]}", *words)
        done = run(BUILD / "sonded", "--dir", "run", "--duration", "20ms", *words, status=status,
                   cwd=tmp_path, env={**os.environ, **dict(environment)})
        if status != 0:
            return done.stderr
        runs = map(json.loads, (tmp_path / "run/journal.jsonl").read_text().splitlines())
        return [record for record in runs if record["type"] == "run"][-1]["settings"]

    return start


@pytest.mark.parametrize("words, complaint", [
    (["--cadense", "1ms"], "did you mean --cadence?"),
    (["--cadence", "800"], "write a number and a unit"),
    (["--port", "eth0"], "names no transport"),
    (["--port", "udp:nosuch0"], "no usable port"),
    (["--name", "z"], "is not in --nodes"),
    (["--nodes", "a=127.0.0.1,b=10.77.0.2"], "sonde keygen"),
    (["--nodes", "a,b[1-999999999]"], "--nodes"),
    (["--key-file", "missing"], "cannot read key file missing"),
    (["--cores", "1023"], "CPU 1023"),
    (["--cores", "x"], "not a list of CPUs"),
    (["--simulate-clock", "5"], "OFFSET,PPM"),
    (["--socket-mode", "rw"], "octal"),
    (["--config", "missing.json"], "missing.json: No such file"),
])
def test_a_wrong_flag_is_named_with_its_remedy(sonded, words, complaint):
    assert complaint in sonded(*words, status=2)


@pytest.mark.parametrize("config, complaint", [
    ({"ports": ["udp:lo"]}, 'config.json: unknown key "ports"; did you mean port?'),
    ({"window": 4}, 'config.json: "window"'),
    ({"overrides": {"b": {"port": "udp:lo,vlan=5000"}}}, "config.json, overrides for b: port"),
    ({"overrides": {"b[1-": {}}}, "overrides for b[1-"),
    (b'{\n"cadence": "1ms",\n}', "config.json, line 3"),
    (b'{"cadence": "1ms", "cadence": "2ms"}', "duplicate"),
    (b" " * (5 << 20), "larger than 4 MiB"),
    ("{}".encode("utf-16"), "UTF-16"),
], ids=range(8))
def test_a_wrong_config_is_named_with_its_place(sonded, config, complaint):
    assert complaint in sonded(config=config, status=2)


def test_flags_win_over_overrides_and_those_over_the_file(sonded):
    config = {"cadence": "1ms", "window": "2s", "paths": 2, "port": "udp:nosuch0", "overrides": {
        "a,b[1-4]": {"window": "3s", "paths": 3, "port": [{"port": "udp:lo", "rail": "x"}]},
        "b1": {"cadence": "9ms"}}}
    saved_by_notepad = b"\xef\xbb\xbf" + json.dumps(config, indent=2).replace("\n", "\r\n").encode()
    settings = sonded("--paths", 4, config=saved_by_notepad)
    assert (settings["cadence"], settings["window"], settings["paths"]) == ("1ms", "3s", 4)


def test_the_journalled_settings_are_a_config_file(sonded):
    settings = sonded("--cadence", "3ms")
    for _ in range(2):
        settings, before = sonded(config=settings, nodes=False), settings
        assert settings == before


def test_a_slurm_job_supplies_the_name_and_the_nodes(sonded):
    settings = sonded("--control-port", free_ports(1)[0], nodes=False, environment={
        "SLURM_JOB_NODELIST": "127.0.0.[1-3]", "SLURMD_NODENAME": "127.0.0.2"})
    assert (settings["name"], settings["nodes"]) == ("127.0.0.2", "127.0.0.[1-3]")


def test_two_daemons_cannot_share_a_folder_or_a_control_port(fleet, sonded):
    first, = fleet.on_loopback(1)
    first.wait_state()
    assert "another daemon uses the folder" in sonded("--dir", first.dir, status=1)
    assert "change the port" in sonded("--name", "n0", *first.arguments, status=1)
    assert first.query("health_check")["status"] == "ok"


@pytest.mark.skipif(os.geteuid() != 0, reason="SCHED_FIFO needs root")
def test_the_poll_core_is_pinned_and_can_be_real_time(fleet):
    cpu = max(os.sched_getaffinity(0))
    daemon, = fleet.on_loopback(1, "--cores", cpu, "--fifo-priority", 5)
    daemon.wait_state()
    poller = daemon.thread("sonde-poll")
    assert os.sched_getaffinity(poller) == {cpu}
    assert os.sched_getscheduler(poller) == os.SCHED_FIFO
