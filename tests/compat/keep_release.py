# SPDX-License-Identifier: BSD-3-Clause
"""Keeps what this build writes in tests/compat/VERSION. Run it as root, once for each release:

    PYTHONPATH=tests:lib/client/python /usr/bin/python3 tests/compat/keep_release.py
"""

import gzip
import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import zmq
from sonde import Client, profiled

from lab.acceptance import Rack
from lab.daemon import Clock, Fleet, free_ports
from lab.fabrics import LeafSpine
from lab.network import Network
from lab.programs import BUILD, ROOT, run, sonde, wait_for
from lab.release import (aligned_ns, command_line_names, control_socket, convert_local_stamp, daemon_names,
                         documented_names, fabric_answers, output_names, start_pair)
from lab.scheduling import A3_HOST

# Fields that a sound pair has only by chance, or on a machine with certain NICs or a certain wall clock.
UNSURE = re.compile(r"\.(utc_(\w*ns|reason|outside)|wall_(bound|error)_ns|wall_outside|one_way_ns\[\]"
                    r"|health\.\w+|nics_absent|unprobed_nics|warnings|gaps)[:.\[]|^metric sonde_(utc|wall)")
SWITCHES = """\
# name  addresses, or HOSTS:PORT
top0    10.79.0.0
top1    10.79.0.2/32 10.79.1.2
rack0   10.78.0.0/23
rack1   n[2-3]:eth1
rack2   10.78.4.1 n5:udp:eth1
"""


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def keep_state(daemon, kept, *patterns):
    """Not the roster, by which a test's daemon would call the addresses of today."""
    (kept / daemon.name).mkdir()
    for pattern in patterns:
        for path in daemon.dir.glob(pattern):
            shutil.copy(path, kept / daemon.name)


def keep_matrix(path, printed):
    """The hosts' serial number is that of the machine that this runs on."""
    matrix = json.loads(printed)
    for serial in {host.get("serial") for host in matrix["hosts"]} - {None}:
        printed = printed.replace(json.dumps(serial), '"SERIAL"')
    path.write_text(printed)


def keep_files(fleet, kept):
    node, peer = fleet.on_loopback(2, "--window", "500ms", "--cadence", "20ms",
                                   "--topology", shutil.copy(A3_HOST, fleet.folder), start=False)
    for daemon in (node, peer):
        daemon.arguments += ["--record", fleet.folder / f"{daemon.name}.csv.zst"]
        daemon.start()
    peer.wait_records("clock", 4, status="ok")
    raw_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    node.query("allocate", owner="ended", gpus=[1])
    node.query("release", owner="ended")
    lease = node.query("allocate", owner="job", gpus=[0, 5], channels=2, ttl_ms=86400_000, nodes="n[0-1]")
    keep_matrix(kept / "matrix.json", node.sonde("matrix", "--json", status=None).stdout)
    for daemon in (node, peer):
        daemon.stop()
        keep_state(daemon, kept, "*.jsonl", "timescale.json")
    reading = convert_local_stamp(peer.dir, raw_ns)  # now, since later models move its rounding
    shutil.copy(max(fleet.folder.glob("*.csv.zst"), key=lambda path: path.stat().st_size),
                kept / "recording.csv.zst")
    (kept / "clock.shm.gz").write_bytes(gzip.compress((peer.dir / "clock.shm").read_bytes(), mtime=0))
    shutil.copy(fleet.key, kept / "test.key")
    write_json(kept / "truth.json", {
        "clocks": {name: daemon.clock for name, daemon in fleet.daemons.items()},
        "stamp": {"raw_ns": raw_ns, "reading": reading},
        "lease": {key: lease[key] for key in ("lease", "gpus", "nics", "rails")},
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
        while not messages.keys() >= {"hello", "ballot"}:
            frame = listener.recv_multipart()[-1]
            messages[json.loads(frame.partition(b"\0")[0])["type"]] = frame
    (kept / "control.hex").write_text("".join(frame.hex() + "\n" for frame in messages.values()))


def keep_roster(fleet, kept):
    """n2 has left, and n3 has joined although the member file does not list it."""
    folder, ports = kept / "members", free_ports(4)
    folder.mkdir()
    n0, n1, n2, n3 = (f"n{index}=127.0.0.1:{port}" for index, port in enumerate(ports))
    (folder / "members.txt").write_text(f"# Rack 1\n{n0},{n1}\n\n{n2}  # on loan\n")
    source = f"file:{shutil.copy(folder / 'members.txt', fleet.folder)}"
    node, _, leaver = (fleet.add(f"n{index}", "--discover", source).start() for index in range(3))
    node.wait_state()
    fleet.add("n3", "--nodes", f"{n0},{n3}").start()

    def has_stored(voters, left):
        path = node.dir / "roster.json"
        roster = json.loads(path.read_text()) if path.exists() else None
        return (roster and len(roster["electorate"]["voters"]) == voters
                and not roster["electorate"].get("former_voters")
                and [member["name"] for member in roster["members"] if member["state"] == "left"] == left)

    wait_for("four voters", lambda: has_stored(4, []))
    leaver.stop()
    wait_for("three voters", lambda: has_stored(3, ["n2"]))
    write_json(folder / "answers.json", {"ports": ports, "members": node.query("members"),
                                         "quorum": node.telemetry()["quorum"]})
    shutil.copy(node.dir / "roster.json", folder)
    node.sonde("journal", "--nodes", "n2", "-o", folder / "gaps.jsonl", status=1)


def keep_side_note(fleet, kept):
    """Only the note says that the trace is from n1, whose wall clock is not the reference's."""
    reference, node = fleet.on_loopback(2, "--window", "250ms", start=False)
    node.clock = Clock()
    reference.start()
    node.start().wait_records("clock", 2, status="ok")
    folder = kept / "traces"
    with Client(node.dir) as client, mock.patch("socket.gethostname", return_value="box"):
        with profiled(folder, client=client, rank=0):
            time.sleep(0.3)
            event = {"name": "step", "ph": "X", "pid": 1, "tid": 1, "ts": time.time_ns() // 1000, "dur": 10}
            time.sleep(0.3)
    write_json(folder / "trace.json", {"distributedInfo": {"rank": 0}, "traceEvents": [event]})
    write_json(folder / "answers.json", {"aligned_ns": aligned_ns(folder)})


def keep_acceptance(fleet, kept):
    """A bandwidth test that n1 fails."""
    with Network() as network:
        rack = Rack(fleet, network, 3)
        for host, mbps in enumerate((100, 10, 100)):
            rack.shape_sending(host, mbps)
        done = rack.daemons[0].sonde("matrix", "--bandwidth", "--json", "--duration", "250ms",
                                     "--threshold", "1s", "--min-link-ratio", "0", status=1)
    assert "low_bandwidth" in {fault["kind"] for fault in json.loads(done.stdout)["faults"]}
    keep_matrix(kept / "acceptance.json", done.stdout)


def break_fabric(fabric, node):
    """Leaves one link that was lossy, one that is held as flapping, and the node's port held too."""
    def wait_incident(kind, scope, **fields):
        wanted = {"kind": kind, "scope": scope, **fields}.items()
        wait_for(f"incident {dict(wanted)}", lambda: any(
            fault.items() >= wanted for fault in node.query("incidents").get("faults", [])), interval=0.25)

    def drop_link():
        fabric.lose(1, 1, 1, "both")
        time.sleep(1)
        fabric.mend()

    drop_link()
    wait_incident("dead", "link")
    fabric.lose(2, 0, 0.2)
    wait_incident("lossy", "link")
    fabric.mend()
    wait_incident("lossy", "link", open=False)
    drop_link()
    wait_incident("flapping", "link")
    for drops in (1, 2):
        fabric.leaves[0].ip("link set h0 down")
        wait_for("no link", lambda: node.telemetry()["ports"][0]["state"] == "no_link")
        fabric.leaves[0].ip("link set h0 up")
        wait_for("the drop", lambda: node.telemetry()["ports"][0]["flaps"] >= drops
                 and node.telemetry()["ports"][0]["state"] == "up")
        time.sleep(1.5)  # signs that come closer are one drop
    wait_incident("flapping", "port")


def keep_fabric(fleet, kept):
    """The reference's state folder, the fleet's journal and the map, after faults among real routers."""
    folder = kept / "fabric"
    folder.mkdir()
    with Network() as network:
        fabric = LeafSpine(network, leaves=3, spines=2, hosts_per_leaf=2, icmp_limit=False)
        node = fleet.on_hosts(fabric.hosts, *fabric.ports, "--journal-size", "256K", "--flap-drops", "2",
                              "--flap-hold", "1h")[0]
        wait_for("the map", lambda: fabric.is_mapped_by(node), interval=0.25)
        (folder / "map.json").write_text(node.sonde("map", "--json").stdout)
        node.wait_records("edge")
        break_fabric(fabric, node)
        node.sonde("journal", "-o", fleet.folder / "gathered.jsonl")
        answers = {"incidents": node.query("incidents"), "port": node.telemetry()["ports"][0]}
        node.stop()
    run("zstd", "-19", fleet.folder / "gathered.jsonl", "-o", folder / "gathered.jsonl.zst")
    keep_state(node, folder, "journal*", "clocks*", "incidents.log", "flaps.json")
    (folder / "switches.txt").write_text(SWITCHES)
    write_json(folder / "answers.json", answers | fabric_answers(folder))


def keep_names(fleet, kept):
    daemon = start_pair(fleet)
    daemon.wait_records("clock", 8, status="ok")
    wait_for("a round of diagnosis", lambda: daemon.query("faults")["status"] == "success")
    names = daemon_names(daemon) | output_names(daemon)
    for _ in range(6):
        time.sleep(0.3)
        names &= daemon_names(daemon) | output_names(daemon)
    names = {name for name in names if not UNSURE.search(name)}
    (kept / "names.txt").write_text("\n".join(sorted(names | command_line_names())) + "\n")
    (kept / "documented.txt").write_text("\n".join(sorted(documented_names())) + "\n")


def main():
    release = ROOT / "tests/compat" / run(BUILD / "sonded", "--version").stdout.split()[1]
    if release.exists():
        sys.exit(f"{release} exists. Raise the version, or remove the folder if that is not released yet.")
    with tempfile.TemporaryDirectory() as draft:
        kept = Path(draft, "kept")
        kept.mkdir()
        keep_config(kept)
        for keep in (keep_files, keep_port_places, keep_control_messages, keep_roster, keep_side_note,
                     keep_names, keep_acceptance, keep_fabric):
            with Fleet() as fleet:
                keep(fleet, kept)
        shutil.move(kept, release)


if __name__ == "__main__":
    main()
