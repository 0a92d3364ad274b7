# SPDX-License-Identifier: BSD-3-Clause
"""How close together two nodes act at one instant of cluster time, beside clock_nanosleep.

Two real daemons with default settings and falsified clocks probe over udp:lo. A program for each, on a
CPU of its own, waits for 500 instants with sonde_wait_until, and in turn for 500 with clock_nanosleep
on the wall clock, without timer slack. It then reads the machine's true clock. `sonde at` starts
`date` 40 times on each, so its figures include exec and the loading of that program.
"""

import os
import statistics
import subprocess
from collections import defaultdict

from bench import Figure
from lab.daemon import Fleet
from lab.programs import BUILD

MS = 10**6


def outputs(daemons, command):
    """Runs command(daemon) for both at once."""
    cpus = sorted(os.sched_getaffinity(0))
    processes = [subprocess.Popen(["taskset", "-c", str(cpu), *map(str, command(daemon))], text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                 for cpu, daemon in zip((cpus[0], cpus[-1]), daemons)]
    texts = [process.communicate(timeout=60)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    return texts


def measure():
    apart_ns, late_ns = defaultdict(list), defaultdict(list)
    with Fleet() as fleet:
        daemons = fleet.on_loopback(2)
        for daemon in daemons:
            daemon.wait_records("clock", 2, status="ok")
        timescale = daemons[0].records("timescale")[-1]

        first_ns = daemons[0].query("now")["cluster_ns"] + 200 * MS
        texts = outputs(daemons, lambda daemon: [BUILD / "tests/bench/libsonde/act_at", daemon.dir,
                                                 first_ns, 10 * MS, 1000])
        for index, lines in enumerate(zip(*map(str.splitlines, texts))):
            way, raws_ns = lines[0].split()[0], [int(line.split()[1]) for line in lines]
            apart_ns[way].append(abs(raws_ns[0] - raws_ns[1]))
            late_ns[way] += [float(fleet.cluster_ns(timescale, raw_ns) - first_ns - index * 10 * MS)
                             for raw_ns in raws_ns]

        for _ in range(40):
            now = daemons[0].query("now")
            due_ns = now["cluster_ns"] + 150 * MS
            walls_ns = list(map(int, outputs(daemons, lambda daemon: [
                BUILD / "sonde", "at", "--dir", daemon.dir, "--max-late=10s", due_ns, "--",
                "date", "+%s%N"])))
            apart_ns["sonde at"].append(abs(walls_ns[0] - walls_ns[1]))
            late_ns["sonde at"] += [wall_ns + now["wall_offset_ns"] - due_ns for wall_ns in walls_ns]

    for way, distances_ns in apart_ns.items():
        yield Figure(f"{way}: two nodes apart, median", statistics.median(distances_ns) / 1e3, "us",
                     at_most=2 if way == "sonde_wait_until" else None)
        yield Figure(f"{way}: two nodes apart, 90th percentile",
                     statistics.quantiles(distances_ns, n=10)[-1] / 1e3, "us")
        yield Figure(f"{way}: late by the true cluster time, median",
                     statistics.median(late_ns[way]) / 1e3, "us")
