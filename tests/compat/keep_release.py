# SPDX-License-Identifier: BSD-3-Clause
"""Keeps what this build writes in tests/compat/VERSION. Run it once for each release:

    PYTHONPATH=tests /usr/bin/python3 tests/compat/keep_release.py
"""

import gzip
import json
import shutil
import time

import zmq

from lab.daemon import Fleet, free_ports
from lab.programs import BUILD, ROOT, run, sonde
from lab.release import (command_line_names, control_socket, convert_local_stamp,
                         daemon_names, documented_names, output_names, start_pair)
from lab.scheduling import A3_HOST


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def keep_files(fleet, kept):
    node, peer = fleet.on_loopback(2, "--window", "500ms", "--cadence", "20ms",
                                   "--topology", shutil.copy(A3_HOST, fleet.folder), start=False)
    for daemon in (node, peer):
        daemon.arguments += ["--record", fleet.folder / f"{daemon.name}.csv"]
        daemon.start()
    peer.wait_records("clock", 4, status="ok")
    raw_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    node.query("allocate", owner="ended", gpus=[1])
    node.query("release", owner="ended")
    lease = node.query("allocate", owner="job", gpus=[0, 5], channels=2, ttl_ms=86400_000)
    (kept / "matrix.json").write_text(node.sonde("matrix", "--json", status=None).stdout)
    for daemon in (node, peer):
        daemon.stop()
        shutil.copytree(daemon.dir, kept / daemon.name,
                        ignore=lambda _, names: [name for name in names if ".json" not in name])
    reading = convert_local_stamp(peer.dir, raw_ns)  # now, since later models move its rounding
    recording = max(fleet.folder.glob("*.csv"), key=lambda path: path.stat().st_size)
    for path, name in [(recording, "recording.csv.gz"), (peer.dir / "clock.shm", "clock.shm.gz")]:
        (kept / name).write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    shutil.copy(fleet.key, kept / "test.key")
    write_json(kept / "truth.json", {
        "clocks": {name: daemon.clock for name, daemon in fleet.daemons.items()},
        "stamp": {"raw_ns": raw_ns, "reading": reading},
        "lease": {key: lease[key] for key in ("lease", "gpus", "nics")},
        "client_key": json.loads(sonde("client-key", fleet.key).stdout)})


def keep_port_places(fleet, kept):
    daemon = fleet.on_loopback(1, "--port", "udp:lo", "--port", "udp:absent0")[0]
    daemon.wait_state()
    shutil.copy(daemon.dir / "ports.json", kept)


def keep_config(kept):
    """Every key that has a default, and an override."""
    config = json.loads(run(BUILD / "sonded", "--check-config", "--name", "a", "--nodes",
                            "a=127.0.0.1,b=127.0.0.2", "--port", "udp:lo").stdout)
    config["overrides"] = {"b": {"cadence": "2ms", "port": [{"port": "udp:lo", "rail": 0}]}}
    write_json(kept / "config.json", config)


def keep_control_messages(fleet, kept):
    """What two daemons send to a silent first member."""
    ports, messages = free_ports(3), {}
    nodes = ",".join(f"n{index}=127.0.0.1:{port}" for index, port in enumerate(ports))
    with control_socket(zmq.ROUTER, fleet.key) as listener:
        listener.bind(f"tcp://127.0.0.1:{ports[0]}")
        for name in ("n1", "n2"):
            fleet.add(name, "--nodes", nodes, "--window", "250ms").start()
        while not messages.keys() >= {"hello", "report", "keep"}:
            line = listener.recv_multipart()[-1]
            messages[json.loads(line)["type"]] = line + b"\n"
    (kept / "control.jsonl").write_bytes(b"".join(messages.values()))


def keep_names(fleet, kept):
    daemon = start_pair(fleet)
    daemon.wait_records("clock", 8, status="ok")
    names = daemon_names(daemon) | output_names(daemon)
    for _ in range(10):
        time.sleep(0.3)
        names &= daemon_names(daemon) | output_names(daemon)
    (kept / "names.txt").write_text("\n".join(sorted(names | command_line_names())) + "\n")
    (kept / "documented.txt").write_text("\n".join(sorted(documented_names())) + "\n")


def main():
    kept = ROOT / "tests/compat" / run(BUILD / "sonded", "--version").stdout.split()[1]
    kept.mkdir()
    keep_config(kept)
    for keep in (keep_files, keep_port_places, keep_control_messages, keep_names):
        with Fleet() as fleet:
            keep(fleet, kept)


if __name__ == "__main__":
    main()
