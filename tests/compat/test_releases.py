# SPDX-License-Identifier: BSD-3-Clause
"""This build against what each release wrote and offered. A release's folder is never edited."""

import gzip
import json
import shutil
import socket
from pathlib import Path

import pytest
import zmq

from lab.daemon import Clock, free_ports
from lab.programs import BUILD, ROOT, run, sonde, wait_for
from lab.release import (command_line_names, control_socket, convert_local_stamp,
                         daemon_names, documented_names, output_names, read_lines, start_pair)
from lab.scheduling import A3_HOST


@pytest.fixture
def truth(release):
    return json.loads((release / "truth.json").read_text())


def stored_records(release, record_type):
    return [record for path in sorted(release.glob("n*/journal.jsonl"))
            for record in read_lines(path.read_text()) if record["type"] == record_type]


def test_this_version_has_been_kept():
    assert (Path(__file__).parent / run(BUILD / "sonded", "--version").stdout.split()[1]).is_dir()


def test_no_flag_query_field_or_symbol_has_gone(release, fleet):
    missing = set((release / "names.txt").read_text().splitlines()) - command_line_names()
    daemon = start_pair(fleet)

    def all_seen():
        missing.difference_update(daemon_names(daemon), output_names(daemon))
        return not missing

    try:
        wait_for("last name", all_seen, interval=0.25)
    finally:
        print("Missing:", sorted(missing))


def test_no_documented_name_has_left_the_manual_or_the_product(release):
    assert set((release / "documented.txt").read_text().split()) - documented_names() == set()


def test_the_config_means_the_same(release):
    config = json.loads((release / "config.json").read_text())
    in_force = {name: json.loads(run(BUILD / "sonded", "--check-config", "--name", name,
                                     "--config", release / "config.json").stdout) for name in "ab"}
    assert in_force["b"]["cadence"] == config.pop("overrides")["b"]["cadence"]
    assert in_force["a"].items() >= config.items()


def test_journals_are_read_whole(release, tmp_path):
    for kind, record_type in [("edges", "edge"), ("clocks", "clock"), ("wall", "wall")]:
        rows = sonde("export", "--format", kind, "--journal", release / "n0", "--journal",
                     release / "n1").stdout.splitlines()[1:]
        records = stored_records(release, record_type)
        assert len(rows) == len(records) > 0
        assert all(any(str(record["t_ns"]) in row for row in rows) for record in records)
    sonde("report", "-o", tmp_path / "page.html", release / "n0", release / "n1")
    assert "udp:lo" in (tmp_path / "page.html").read_text()


def test_a_daemon_continues_the_journal(release, fleet):
    shutil.copytree(release / "n0", fleet.folder / "n0")
    daemon = fleet.on_loopback(1, "--topology", A3_HOST)[0]
    daemon.wait_state()
    daemon.wait_records("run", 2)
    stored = (release / "n0/journal.jsonl").read_text()
    assert (daemon.dir / "journal.jsonl").read_text().startswith(stored)
    assert "warning" not in daemon.log()


def test_the_recording_replays_within_its_intervals(release, truth, fleet):
    for name, clock in truth["clocks"].items():
        fleet.add(name, clock=Clock(*clock))
    records = read_lines(sonde("replay", *release.glob("recording.csv.*")).stdout)
    edges = [record for record in records if record["type"] == "edge"]
    journalled = stored_records(release, "edge")
    assert sum(edge["completed"] for edge in edges) == sum(edge["completed"] for edge in journalled)
    errors_ns = [fleet.error_ns(edge) for edge in edges if edge["status"] == "ok"]
    assert len(errors_ns) >= sum(edge["status"] == "ok" for edge in journalled) - 1 > 0


def test_the_saved_matrix_is_read(release, tmp_path):
    sonde("report", "-o", tmp_path / "page.html", release / "matrix.json")
    assert "udp:lo" in (tmp_path / "page.html").read_text()
    reply = json.loads(sonde("diagnose", "--json", release / "matrix.json", status=None).stdout)
    assert reply["faults"] == json.loads((release / "matrix.json").read_text())["faults"]


def test_the_lease_still_holds(release, truth, fleet):
    """A lease ends with its boot, so the stored one is moved to this boot and hour."""
    daemon = fleet.on_loopback(1, "--topology", A3_HOST)[0]
    daemon.query("allocate", owner="today")
    daemon.stop()
    path = daemon.dir / "leases.jsonl"
    today = read_lines(path.read_text())[0]
    records = read_lines((release / "n0/leases.jsonl").read_text())
    for record in records:
        if record["type"] == "lease":
            record.update({key: today[key] for key in ("boot_id", "expires_monotonic_ns")})
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    daemon.start()
    leases = daemon.query("leases")["leases"]
    assert [(lease["lease"], lease["owner"]) for lease in leases] == [(truth["lease"]["lease"], "job")]
    assert daemon.query("allocate", owner="job").items() >= truth["lease"].items()


def test_the_places_of_ports_are_taken_over(release, fleet):
    (fleet.folder / "n0").mkdir()
    path = Path(shutil.copy(release / "ports.json", fleet.folder / "n0"))
    ports = [f"--port={port}" for port in json.loads(path.read_text())["port"]]
    with path.open() as held:
        fleet.on_loopback(1, *ports)[0].wait_state()
        assert path.samefile(f"/proc/self/fd/{held.fileno()}")


def test_the_segment_is_read_and_continued(release, truth, fleet):
    segment = bytearray(gzip.decompress((release / "clock.shm.gz").read_bytes()))
    segment[16:52] = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    path = fleet.folder / "n0/clock.shm"
    path.parent.mkdir()
    path.write_bytes(segment)
    path.chmod(0o644)
    assert convert_local_stamp(path.parent, truth["stamp"]["raw_ns"]) == truth["stamp"]["reading"]
    with path.open("rb") as held:
        fleet.on_loopback(1)[0].wait_state()
        assert held.read() != segment and path.samefile(f"/proc/self/fd/{held.fileno()}")


def test_the_first_releases_probes_are_counted_as_another_version(fleet):
    probes = (Path(__file__).parent / "0.1.0/probes.txt").read_text().splitlines()[::2]
    port, = free_ports(1)
    daemon = fleet.on_loopback(1, "--port", f"udp:lo,udp_port={port}")[0]
    daemon.wait_state()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for probe in probes:
            sender.sendto(bytes.fromhex(probe), ("127.0.0.1", port))
    wait_for("drops", lambda: daemon.telemetry()["ports"][0]["drops"]["other_version"] == len(probes))


def test_the_key_opens_the_control_channel_and_another_protocol_is_named(release, truth, fleet):
    """The messages are for n0, so a daemon of their protocol refuses them, and calls no old address."""
    fleet.key.write_text((release / "test.key").read_text())
    assert json.loads(sonde("client-key", fleet.key).stdout) == truth["client_key"]
    ports = free_ports(3)
    nodes = ",".join(f"{name}=127.0.0.1:{port}" for name, port in zip(("other", "n1", "n2"), ports))
    daemon = fleet.add("other", "--nodes", nodes).start()
    path, = release.glob("control.*")
    messages = [bytes.fromhex(line) if path.suffix == ".hex" else line.encode()
                for line in path.read_text().splitlines()]
    protocol = json.loads(messages[0].partition(b"\0")[0])["protocol"]
    is_todays = f"#define CONTROL_PROTOCOL {protocol}\n" in (ROOT / "lib/channel/protocol.h").read_text()
    with control_socket(zmq.DEALER, fleet.key) as caller:
        caller.connect(f"tcp://127.0.0.1:{ports[0]}")
        for message in messages:
            caller.send(message)
        wait_for("messages", lambda: daemon.telemetry()["control"][
            "stranger" if is_todays else "other_protocol"] == len(messages))
    assert ("protocol" in daemon.log()) != is_todays
