# SPDX-License-Identifier: BSD-3-Clause
"""The faults that a running fleet names."""

from lab.programs import wait_for

PLACE = ("kind", "scope", "node", "port")


def network_faults(faults):
    """A busy test machine overloads any daemon, which is then a true finding, but not the one under test."""
    return [fault for fault in faults if fault["kind"] != "overloaded"]


def places(faults, fields=PLACE):
    return [tuple(fault[field] for field in fields) for fault in faults]


def wait_named(daemon, *wanted, fields=PLACE, timeout=40, interval=0.3):
    """Returns the network's faults once these are all, each given by the values of its `fields`."""
    last = []

    def named():
        last[:] = network_faults(daemon.query("diagnose")["faults"])
        return places(last, fields) == list(wanted)

    try:
        wait_for(f"diagnosis {wanted}", named, timeout, interval)
    finally:
        print([(fault["summary"], fault["evidence"]) for fault in last])
    return last
