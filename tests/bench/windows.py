# SPDX-License-Identifier: BSD-3-Clause
"""Scoring the one edge of two daemons that spin, and have no CPU to spare for an observer."""

import statistics
import time

from lab.programs import wait_for


def scored_windows(fleet, count):
    """The edge's records of 1 s, after the first, each with its offset's error."""
    def records():
        found = [record for daemon in fleet.daemons.values() for record in daemon.records("edge")]
        return len(found) > count and found[1:count + 1]

    time.sleep(count + 1)
    return [(record, fleet.error_ns(record)) for record in wait_for("windows", records, interval=0.5)]


def half_width_ns(scored):
    return statistics.median((record["offset_hi_ns"] - record["offset_lo_ns"]) / 2
                             for record, _ in scored)
