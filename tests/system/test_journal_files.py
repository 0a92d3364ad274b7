# SPDX-License-Identifier: BSD-3-Clause
"""A real daemon's journal and recording, through crashes and a full disk."""

import json

import pytest

from lab.programs import run, sonde, wait_for

QUICK = ("--window", "20ms", "--cadence", "1ms")


def all_records(folder, pattern):
    return [json.loads(line) for path in sorted(folder.glob(pattern))
            for line in path.read_text().splitlines()]


def test_files_are_whole_after_each_kill(fleet):
    prober, reflector = fleet.on_loopback(2, *QUICK, start=False)
    prober.arguments += ["--record", fleet.folder / "stamps.csv"]
    reflector.start()
    for _ in range(3):
        before = len(prober.records("edge"))
        prober.start().wait_records("edge", before + 5)
        prober.kill()
        for path in (prober.dir / "journal.jsonl", fleet.folder / "stamps.csv"):
            with path.open("a") as file:
                file.write('{"torn')
    before = len(prober.records("edge"))
    prober.start().wait_records("edge", before + 1)
    prober.stop()
    records = all_records(prober.dir, "journal*.jsonl")
    assert sum(record["type"] == "run" for record in records) == 4
    (summary,) = json.loads(
        sonde("replay", "--summary", "--json", fleet.folder / "stamps.csv").stdout)["edges"]
    assert summary["windows"] >= 10


def test_the_journal_stays_under_its_cap_and_keeps_its_clocks(fleet):
    prober, _ = fleet.on_loopback(2, *QUICK, "--journal-size", "64K")
    first = wait_for("a wall record", lambda: prober.records("wall"))[0]
    wait_for("a file to be removed", lambda: first not in prober.records("wall"))
    prober.stop()
    assert sum(path.stat().st_size for path in prober.dir.glob("journal*")) <= 64 << 10
    assert len(run("zstd", "-dc", *prober.dir.glob("journal-*.zst")).stdout) > 128 << 10
    assert first in all_records(prober.dir, "clocks*.jsonl")


def test_a_packed_recording_survives_a_kill_and_ends_at_its_size(fleet):
    prober, reflector = fleet.on_loopback(2, *QUICK, start=False)
    stamps = fleet.folder / "stamps.csv.zst"
    prober.arguments += ["--record", stamps, "--record-size", "200K"]
    reflector.start()
    prober.start()
    wait_for("some stamps", lambda: stamps.exists() and stamps.stat().st_size > 1000)
    prober.kill()
    prober.start()
    wait_for("the end", lambda: "reached --record-size" in prober.log())
    prober.stop()
    assert 100 << 10 < stamps.stat().st_size <= 200 << 10
    unpacked = run("zstd", "-dc", stamps).stdout
    assert sonde("replay", stamps).stdout == sonde("replay", "-", input=unpacked).stdout


@pytest.mark.parametrize("small_disk", ["size=1m,mode=755"], indirect=True)
def test_a_full_disk_stops_no_probing(fleet, small_disk):
    prober, _ = daemons = fleet.on_loopback(2, *QUICK, start=False)
    prober.arguments += ["--state-dir", small_disk]
    for daemon in daemons:
        daemon.start()
    prober.wait_state()
    run("dd", "if=/dev/zero", f"of={small_disk}/filler", status=1)
    wait_for("the warning", lambda: "cannot write the journal" in prober.log())
    daemons[1].wait_records("clock", len(daemons[1].records("clock", status="ok")) + 10, status="ok")
    (small_disk / "filler").unlink()
    wait_for("recovery", lambda: "being written again" in prober.log())
    prober.stop()
    assert prober.log().count("cannot write the journal") == 1
    assert all_records(small_disk, "journal.jsonl")[-1]["v"] == 1
