# SPDX-License-Identifier: BSD-3-Clause
"""Two daemons on loopback: finding each other, journals, recordings and disagreements."""

import json
import os
import signal

import pytest

from lab.daemon import Clock
from lab.libsonde import readings
from lab.programs import run, sonde, wait_for

QUICK = ("--window", "250ms", "--cadence", "2ms")


def wait_new_window(daemon):
    count = len(daemon.records("edge", status="ok"))
    return daemon.wait_records("edge", count + 2, status="ok")[-1]


def test_a_late_killed_or_stalled_peer_is_picked_up(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.start().wait_state()
    b.start().wait_state()
    first = wait_new_window(a)
    b.kill()
    a.wait_records("edge", status="no_samples")
    wait_for("a dead edge", lambda: a.telemetry()["edges"][0]["offset_ns"] is None)
    b.start()
    assert wait_new_window(a)["dst_boot_id"] == first["dst_boot_id"]
    b.signal(signal.SIGSTOP)
    a.wait_records("edge", len(a.records("edge", completed=0)) + 4, completed=0)
    b.signal(signal.SIGCONT)
    wait_new_window(a)
    timescale_id = b.wait_state()["timescale_id"]
    a.kill()
    a.start().wait_state(timescale_id=timescale_id)
    wait_new_window(a)
    for record in a.records("edge", status="ok") + b.records("clock", status="ok"):
        fleet.error_ns(record)


def test_a_peer_with_a_new_clock_is_measured_anew(fleet):
    a, b = fleet.on_loopback(2, *QUICK)
    first = wait_new_window(a)
    b.kill()
    b.clock = Clock(b.clock.offset_ns + 3000, b.clock.ppm)
    b.start().wait_state()
    last = wait_new_window(a)
    assert last["dst_boot_id"] != first["dst_boot_id"]
    fleet.error_ns(last)


def test_cadence_zero_only_reflects(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.arguments += ["--cadence", "0"]
    a.start()
    record = wait_new_window(b.start())
    assert (record["src"], record["dst"]) == ("n1", "n0")
    fleet.error_ns(record)
    assert a.records("edge") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="a time namespace needs root")
def test_an_offset_that_the_daemon_is_not_told_of(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.clock = b.clock = Clock()
    b.prefix = ["unshare", "-T", "--monotonic", "1000", "--fork", "--kill-child"]
    a.start()
    b.start().wait_state()
    record = wait_new_window(a)
    assert record["offset_lo_ns"] <= 1000 * 10**9 <= record["offset_hi_ns"]
    timescale, = b.records("timescale")
    for reading in readings(b.dir, 20, 1000):
        assert reading.earliest_ns <= fleet.cluster_ns(timescale, reading.after_ns)
        assert reading.latest_ns >= fleet.cluster_ns(timescale, reading.before_ns)


def test_replaying_the_recording_gives_the_journal(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.arguments += ["--record", fleet.folder / "stamps.csv"]
    a.start()
    b.start()
    wait_new_window(a)
    b.kill()
    b.start()
    wait_new_window(a)
    a.stop()
    replayed = map(json.loads, sonde("replay", fleet.folder / "stamps.csv").stdout.splitlines())
    journalled = a.records("edge")
    for record in journalled:
        del record["logged_ns"]
        for path in record["paths"]:
            for unrecorded in ("uncounted", "large_sent", "large_lost"):
                path.pop(unrecorded, None)
    assert sorted((r for r in replayed if r["type"] == "edge"), key=lambda r: r["t_ns"]) == sorted(
        journalled, key=lambda r: r["t_ns"])


@pytest.mark.parametrize("small_disk", ["size=256k,mode=755"], indirect=True)
def test_a_full_disk_is_reported_and_stops_no_probing(fleet, small_disk):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.arguments += ["--state-dir", small_disk]
    a.start()
    b.start().wait_state()
    run("dd", "if=/dev/zero", f"of={small_disk}/filler", status=1)
    wait_for("a report", lambda: a.telemetry()["journal"]["error"])
    assert "No space left" in a.log() and "No space left" in a.sonde("status").stdout
    b.wait_records("clock", len(b.records("clock", status="ok")) + 3, status="ok")
    (small_disk / "filler").unlink()
    wait_for("recovery", lambda: a.telemetry()["journal"]["error"] is None)
    a.stop()
    assert all(json.loads(line) for line in (small_disk / "journal.jsonl").read_text().splitlines())


def test_another_key_is_said_in_plain_words(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    sonde("keygen", fleet.folder / "other")
    b.arguments[b.arguments.index(fleet.key)] = fleet.folder / "other"
    a.start()
    b.start()
    for daemon, other in ((a, b), (b, a)):
        wait_for("a complaint", lambda: f"node {other.name} refuses our key" in daemon.log())
    assert "key file differs" in b.sonde("status").stdout
    assert a.telemetry()["control"]["wrong_key"] > 0
    assert b.sonde("now", status=1).stdout == ""
    assert "not in sync" in b.sonde("wait", "--timeout", "100ms", status=1).stderr


def test_another_graph_is_said_in_plain_words(fleet):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.arguments += ["--graph", "ring"]
    for daemon in (a, b):
        daemon.start()
    wait_for("a complaint", lambda: "node n1 lays out its edges by other rules" in a.log())
    assert "--graph" in a.sonde("status").stdout


@pytest.mark.parametrize("peer_is_slow", [False, True])
def test_a_reference_that_returns_with_a_new_clock_continues_the_time(fleet, peer_is_slow):
    a, b = fleet.on_loopback(2, *QUICK)
    timescale_id = b.wait_state()["timescale_id"]
    wait_for("stored timescale", (a.dir / "timescale.json").exists)
    a.kill()
    a.clock = Clock(a.clock.offset_ns - 10**9, a.clock.ppm)
    if peer_is_slow:
        b.signal(signal.SIGSTOP)
    a.start()
    if peer_is_slow:
        wait_for("a leader", lambda: a.telemetry()["leader"] == "n0")
        b.signal(signal.SIGCONT)
    assert b.wait_records("timescale", 2)[1]["parent_id"] == timescale_id
