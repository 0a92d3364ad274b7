# SPDX-License-Identifier: BSD-3-Clause
"""What tests of a transport ask of a pair of daemons."""

from lab.programs import wait_for

ENDS = ("src_tx", "src_rx", "dst_tx", "dst_rx")


def true_edge(fleet, timeout=30, since=0, stamps=None, **fields):
    """Waits for an edge record of n0 with an estimate, these fields and these sources of stamps.

    Every interval so far must hold the truth. The first `since` records are not candidates.
    """
    prober = fleet.daemons["n0"]

    def found():
        for daemon in fleet.daemons.values():
            assert daemon.process.poll() is None, daemon.log()
        return [record for record in prober.records("edge", status="ok", **fields)[since:]
                if stamps is None or tuple(record["stamps"][end] for end in ENDS) == stamps]

    record = wait_for(f"estimate with {stamps} {fields}", found, timeout, interval=0.2)[0]
    for each in prober.records("edge", status="ok"):
        fleet.error_ns(each)
    return record


def port_of(daemon, name):
    return next(port for port in daemon.telemetry()["ports"] if port["port"] == name)


def wait_port(daemon, name, state, note="", timeout=30):
    """Returns the port's telemetry once it has this state and a note with these words."""
    def reached():
        port = port_of(daemon, name)
        return port["state"] == state and note in (port.get("note") or "") and port

    return wait_for(f"{name} {state} with the note '{note}'", reached, timeout, interval=0.1)
