# SPDX-License-Identifier: BSD-3-Clause
"""The feed to a real chronyd, which runs with -x and without CAP_SYS_TIME, so steers nothing."""

import contextlib
import json
import os
import subprocess
import time

import pytest

from bench.peers import HARMLESS, unpacked
from lab.daemon import Clock
from lab.programs import run, wait_for
from lab.unpack import library_environment

QUICKLY = ["--window", "250ms", "--cadence", "2ms"]
CLOSE_NS = 100_000


@contextlib.contextmanager
def chronyd(folder):
    """Gives a function that returns the offset of the last sample that chronyd took, in ns."""
    config, log = folder / "chrony.conf", folder / "refclocks.log"
    config.write_text(f"refclock SOCK {folder}/feed.sock refid SOND poll 0 filter 1 prefer stratum 10\n"
                      f"port 0\ncmdport 0\nbindcmdaddress {folder}/command.sock\n"
                      f"pidfile {folder}/pid\nlogdir {folder}\nlog refclocks\n")
    process = subprocess.Popen([*HARMLESS, unpacked() / "usr/sbin/chronyd", "-x", "-d", "-u", "root",
                                "-f", config], env=library_environment(unpacked()))

    def last_offset_ns():
        rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        raw = [row[6] for row in rows if row[2:3] == ["SOND"] and row[6] != "-"]
        return float(raw[-1]) * 1e9 if raw else float("inf")

    try:
        yield last_offset_ns
    finally:
        process.terminate()
        process.wait()


def tracking(folder):
    return run(unpacked() / "usr/bin/chronyc", "-c", "-h", folder / "command.sock", "tracking",
               env=library_environment(unpacked())).stdout.split(",")


def set_cluster_time_ahead(daemon, by_ns):
    """As after days of drift, so that feeding cluster time in place of the wall clock would show."""
    daemon.start().wait_state()
    daemon.stop()
    stored = json.loads((daemon.dir / "timescale.json").read_text())
    stored["timescale"]["origin_cluster_ns"] += by_ns
    (daemon.dir / "timescale.json").write_text(json.dumps(stored))


@pytest.mark.skipif(os.geteuid() != 0, reason="chronyd needs root")
def test_chrony_follows_the_wall_clock_of_the_reference(fleet):
    folder = fleet.folder / "chrony"
    folder.mkdir(0o700)
    reference, follower = fleet.on_loopback(2, *QUICKLY, "--chrony-socket", folder / "feed.sock",
                                            start=False)
    reference.clock = Clock(250_000_000, 0)
    set_cluster_time_ahead(reference, 5 * 10**9)
    reference.start()
    follower.start()
    wait_for("a warning", lambda: "cannot feed chrony" in follower.log())
    earliest_ns = time.time_ns() + 5 * 10**9
    assert follower.wait_state()["cluster_ns"] > earliest_ns
    with chronyd(folder) as last_offset_ns:
        wait_for("a sample", lambda: abs(last_offset_ns() - 250_000_000) < CLOSE_NS)
        wait_for("chronyd's choice", lambda: tracking(folder)[1] == "SOND")
        assert tracking(folder)[2] == "11"
        assert float(tracking(folder)[4]) == pytest.approx(0.25, abs=1e-3)
        assert reference.telemetry()["chrony"]["samples"] == 0
    assert follower.log().count("cannot feed chrony") == 1


def test_a_long_path_is_refused(fleet):
    (daemon,) = fleet.on_loopback(1, "--chrony-socket", fleet.folder / ("x" * 200))
    assert daemon.process.wait(30) == 2 and "1 to 107 bytes" in daemon.log()
