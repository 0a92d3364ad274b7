# SPDX-License-Identifier: BSD-3-Clause
"""The stored timescale, when the disk refuses it for a while."""

from lab.programs import wait_for


def test_it_is_stored_once_the_disk_allows(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    obstacle = daemon.dir / "timescale.json.new"
    obstacle.mkdir(parents=True)
    timescale_id = daemon.start().wait_state()["timescale_id"]
    obstacle.rmdir()
    wait_for("the file", (daemon.dir / "timescale.json").exists)
    assert daemon.log().count("cannot store") == 1
    daemon.stop()
    assert daemon.start().wait_state()["timescale_id"] == timescale_id
