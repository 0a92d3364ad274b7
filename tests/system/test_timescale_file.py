# SPDX-License-Identifier: BSD-3-Clause
"""The stored timescale, when the disk refuses it for a while, or stalls."""

import os

from lab.programs import wait_for


def test_it_is_stored_once_the_disk_allows(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    obstacle = daemon.dir / "timescale.json.new"
    obstacle.mkdir(parents=True)
    timescale_id = daemon.start().wait_state()["timescale_id"]
    wait_for("a warning", lambda: "cannot store" in daemon.log())
    obstacle.rmdir()
    wait_for("the file", (daemon.dir / "timescale.json").exists)
    assert daemon.log().count("cannot store") == 1
    daemon.stop()
    assert daemon.start().wait_state()["timescale_id"] == timescale_id


def test_a_stalled_disk_does_not_hold_up_the_daemon(fleet):
    daemon, = fleet.on_loopback(1, "--window", "100ms", start=False)
    daemon.dir.mkdir()
    # Opening a FIFO blocks until somebody reads it.
    os.mkfifo(daemon.dir / "timescale.json.new")
    timescale_id = daemon.start().wait_state()["timescale_id"]
    daemon.wait_records("clock", 3, status="ok")
    assert timescale_id in (daemon.dir / "timescale.json.new").read_text()
