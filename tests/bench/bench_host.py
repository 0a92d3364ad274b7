# SPDX-License-Identifier: BSD-3-Clause
"""Five hosts of eight `udp` rails on veth, with default settings: cost, accuracy and verdicts.

Each host has 32 edges. CPU is the time that all threads of the busiest daemon spent running, which
includes the kernel's work on the packets that it sent; nobody asks the daemons anything meanwhile.
The error is that of the same span's `clock` records. Then one port after another loses 5% of what
is sent to it, until `diagnose` names it and nothing else. Last, two processes spin on each CPU for
ten minutes, or $SONDE_BUSY_S seconds, and every `health` record in that time counts. The journal
that all this leaves, which is noisier than most, shows how long the default size lasts.
"""

import json
import os
import statistics
import time
from pathlib import Path

from bench import Figure
from lab import starvation
from lab.daemon import Fleet, rms
from lab.fabrics import Rails
from lab.network import Network
from lab.programs import run, wait_for

NEEDS_ROOT = True
HOSTS, RAILS = 5, 8
SETTLE_S, QUIET_S = 10, 30
BUSY_S = int(os.environ.get("SONDE_BUSY_S", 600))
LOSS_TRIALS = 5


def wake_ups(daemon):
    tasks = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[2]) for task in tasks)


def cost_and_error(fleet, daemons):
    skipped = {daemon: len(daemon.records("clock")) for daemon in daemons}
    before = {daemon: (daemon.cpu_s(), wake_ups(daemon)) for daemon in daemons}
    time.sleep(QUIET_S)
    yield Figure("CPU of the busiest daemon",
                 max(daemon.cpu_s() - before[daemon][0] for daemon in daemons) / QUIET_S * 100, "% core",
                 at_most=5)
    yield Figure("most wake-ups of a daemon",
                 max(wake_ups(daemon) - before[daemon][1] for daemon in daemons) / QUIET_S, "/s")
    errors = [fleet.error_ns(record) for daemon in daemons
              for record in daemon.records("clock")[skipped[daemon]:]
              if record["node"] != record["reference"]]
    yield Figure(f"RMS error of {len(errors)} records against the reference", rms(errors), "ns", at_most=200)


def all_healthy(daemons):
    return all(port["health"] == "healthy" for daemon in daemons for port in daemon.telemetry()["ports"])


def time_to_name(rails, daemons, host, rail):
    def faults():
        return [(fault["kind"], fault["scope"], fault["node"], fault["port"], fault["direction"])
                for fault in daemons[0].query("diagnose")["faults"]]

    rails.droppers[rail].drop(f'oifname "p{host}" meta l4proto udp numgen random mod 100 < 5')
    began = time.monotonic()
    wanted = ("lossy", "port", f"n{host}", f"udp:eth{rail}", "in")
    wait_for("the fault", lambda: faults() == [wanted], 60, 0.2)
    took_s = time.monotonic() - began
    rails.mend()
    wait_for("recovery", lambda: not faults() and all_healthy(daemons), 60, 0.5)
    return took_s


def verdicts_while_busy(daemons):
    def changes():
        return [record for daemon in daemons for record in daemon.records("health")]

    wait_for("health", lambda: all_healthy(daemons), 60, 0.5)
    before = len(changes())
    with starvation.busy_processes(os.sched_getaffinity(0), 2):
        time.sleep(BUSY_S)
        assert all_healthy(daemons)
    yield Figure(f"ports called anything but healthy in {BUSY_S} s of busy CPUs", len(changes()) - before,
                 at_most=0)


def journal_days(daemon):
    """By its first packed file. The limit keeps room for two plain ones."""
    packed = min(daemon.dir.glob("journal-*.zst"))
    text = run("zstd", "-dc", packed).stdout
    span = json.loads(text.splitlines()[-1])
    files = ((256 << 20) - 2 * len(text)) / packed.stat().st_size
    yield Figure("a journal file shrinks", len(text) / packed.stat().st_size, "x")
    yield Figure("the default journal holds", files * (span["most_ns"] - span["least_ns"]) / 86400e9,
                 "days", at_least=5)


def measure():
    with Network() as network, Fleet() as fleet:
        rails = Rails(network, HOSTS, RAILS)
        daemons = fleet.on_hosts(rails.hosts, *rails.ports)
        time.sleep(SETTLE_S)
        assert all(len(daemon.telemetry()["edges"]) == 32 for daemon in daemons)
        yield from cost_and_error(fleet, daemons)
        times_s = [time_to_name(rails, daemons, trial % HOSTS, 1 + trial) for trial in range(LOSS_TRIALS)]
        yield Figure("5% loss into one port is named: median", statistics.median(times_s), "s")
        yield Figure(f"slowest of {LOSS_TRIALS}", max(times_s), "s", at_most=10)
        time.sleep(SETTLE_S)
        yield from verdicts_while_busy(daemons)
        yield from journal_days(max(daemons, key=lambda daemon: len(daemon.records("edge"))))
