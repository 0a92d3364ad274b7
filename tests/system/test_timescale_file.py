# SPDX-License-Identifier: BSD-3-Clause
"""The stored timescale, when the disk refuses it for a while, or stalls."""

from lab.programs import BUILD, wait_for


def test_it_is_stored_once_the_disk_allows(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    obstacle = daemon.dir / "timescale.json"
    obstacle.mkdir(parents=True)
    timescale_id = daemon.start().wait_state()["timescale_id"]
    wait_for("a warning", lambda: "cannot store" in daemon.log())
    obstacle.rmdir()
    wait_for("the file", obstacle.is_file)
    assert daemon.log().count("cannot store") == 1
    daemon.stop()
    assert daemon.start().wait_state()["timescale_id"] == timescale_id


def test_a_stalled_disk_does_not_hold_up_the_daemon(fleet):
    daemon, = fleet.on_loopback(1, "--window", "100ms", start=False)
    (stall := fleet.folder / "stall").touch()
    daemon.prefix = ["env", f"LD_PRELOAD={BUILD}/tests/libstall_fsync.so", f"SONDE_STALL={stall}"]
    timescale_id = daemon.start().wait_state()["timescale_id"]
    daemon.wait_records("clock", 3, status="ok")
    stored = daemon.dir / "timescale.json"
    assert not stored.exists()
    stall.unlink()
    wait_for("the file", lambda: stored.exists() and timescale_id in stored.read_text())
