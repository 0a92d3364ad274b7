# SPDX-License-Identifier: BSD-3-Clause
"""Readings through libsonde.so, and a stand-in for the daemon that feeds it."""

import contextlib
import subprocess
from typing import NamedTuple

from .programs import BUILD, run, wait_for

PRINT_READINGS = BUILD / "tests/unit/client/print_readings"
PUBLISH_CLOCK = BUILD / "tests/unit/client/publish_clock"


class Reading(NamedTuple):
    """sonde_now() between two reads of the reader's CLOCK_MONOTONIC_RAW."""

    before_ns: int
    after_ns: int
    cluster_ns: int
    earliest_ns: int
    latest_ns: int
    state: str
    timescale_id: str
    action: int

    @classmethod
    def parse(cls, line):
        *times, state, timescale_id, action = line.split()
        return cls(*map(int, times), state, timescale_id, int(action))


def readings(run_dir, count=1, interval_us=0):
    lines = run(PRINT_READINGS, run_dir, count, interval_us).stdout.splitlines()
    return [Reading.parse(line) for line in lines]


@contextlib.contextmanager
def reading(daemon):
    """Yields a list that ends up with libsonde's readings, one every 2 ms."""
    taken, path = [], daemon.dir.with_suffix(".readings")
    with path.open("w") as out, subprocess.Popen([PRINT_READINGS, daemon.dir, "100000", "2000"],
                                                 stdout=out) as reader:
        try:
            wait_for("a reading", lambda: path.stat().st_size)
            yield taken
            assert reader.poll() is None
        finally:
            reader.kill()
    taken += map(Reading.parse, path.read_text().split("\n")[:-1])


@contextlib.contextmanager
def stand_in(run_dir, offset_ns=0, prefix=()):
    """Publishes its own raw clock plus the offset as cluster time."""
    command = [*prefix, PUBLISH_CLOCK, run_dir, str(offset_ns)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        wait_for("time", lambda: "in_sync" in run(PRINT_READINGS, run_dir, status=None).stdout)
        yield process
