# SPDX-License-Identifier: BSD-3-Clause
"""How quickly a probing daemon answers schedulers, and what a crowd of them does to it.

Queries are timed from a C client, in blocks of 100 that take turns with a bare echo over a Unix
socket; the echo and the daemon's control thread are pinned to one CPU, and figures are medians.
The client runs once on another CPU and once on that one, where no wake-up hides the work.
Allocations are timed as whole round trips, on a model host of 8 GPUs and 32 NICs. The load is a
counter file in memory, rewritten every 0.1 ms to be as fresh as a kernel's counter; one that lags
by milliseconds takes longer to settle. Its steps are timed until a client that polls every
millisecond sees the new level. The crowd's 1,000 connections each keep one query under way. Its
turns of 1 s alternate with quiet ones, and with ones at an idle daemon, which show what the busy
CPUs alone do. The error is that of the edge's 250 ms windows against the true clocks, over UDP on
loopback. The crowd comes twice: with everything sharing the CPUs, and with one CPU left to the poll
cores, as on a real host. Reading the advice through libsonde is in the libsonde benchmark.
"""

import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from bench import Figure
from lab.daemon import Fleet, rms
from lab.programs import BUILD, run, wait_for
from lab.scheduling import CounterFile, Line

CROWD = 1000
CROWD_TURNS = 10
STEPS = [(0.97, "FALLBACK_CPU"), (0.1, "NONE"), (0.875, "REDUCE_BATCH"), (0.925, "DELAY_LAUNCH"),
         (0, "NONE")]


def write_big_host(path):
    def switch(number):
        nics = "".join(f'<pci busid="{number:04x}:0{nic + 2}:00.0" class="0x020700"><nic>'
                       f'<net name="mlx5_{4 * number + nic}"/></nic></pci>' for nic in range(4))
        return f'<pci><pci busid="{number:04x}:01:00.0" class="0x030200"/>{nics}</pci>'

    cpus = (f'<cpu numaid="{numa}">{"".join(switch(4 * numa + n) for n in range(4))}</cpu>'
            for numa in range(2))
    path.write_text(f'<system>{"".join(cpus)}</system>')


def medians_us(daemon, cpu, count, *queries):
    lines = run("taskset", "-c", cpu, BUILD / "tests/bench/scheduler/time_queries",
                daemon.dir / "sonde.sock", count,
                *(json.dumps(query) + "\n" for query in queries)).stdout.splitlines()
    return [statistics.median(map(int, column)) / 1000 for column in zip(*map(str.split, lines))]


def time_queries(daemon):
    allowed = os.sched_getaffinity(daemon.process.pid)
    own = min(allowed)
    os.sched_setaffinity(daemon.process.pid, {own})
    other = max(os.sched_getaffinity(0) - {own}, default=own)
    for place, cpu in (("another CPU", other), ("the same CPU", own)):
        echo_us, query_us = medians_us(daemon, cpu, 20000, {"type": "throttle"})
        yield Figure(f"bare echo from {place}", echo_us, "us")
        yield Figure(f"throttle query from {place}", query_us, "us")
        yield Figure(f"throttle query against the echo, from {place}", query_us / echo_us, "x",
                     at_most=2)

    lease = {"type": "allocate", "channels": 4, "owner": "bench"}
    spread = {"type": "allocate", "channels": 32, "policy": "round-robin", "dry_run": True}
    for title, queries in (
            ("4 channels each, dry run", [{**lease, "dry_run": True}]),
            ("4 channels each, leased and stored", [lease, {"type": "release", "owner": "bench"}]),
            ("32 channels each round-robin, dry run", [spread])):
        _, query_us = medians_us(daemon, other, 300, *queries)
        yield Figure(f"8 GPUs on 32 NICs, {title}", query_us / 1000, "ms", at_most=1)
    os.sched_setaffinity(daemon.process.pid, allowed)


def time_advice(daemon, load):
    delays_ms = []
    with Line(daemon) as line:
        for utilization, action in 6 * STEPS:
            time.sleep(0.303)
            load.utilization, start = utilization, time.monotonic()
            while line.ask("throttle")["action"] != action and time.monotonic() < start + 5:
                time.sleep(0.001)
            delays_ms.append(1000 * (time.monotonic() - start))
    yield Figure("advice follows a change of load, median", statistics.median(delays_ms), "ms")
    yield Figure(f"advice follows a change of load, worst of {len(delays_ms)}", max(delays_ms),
                 "ms", at_most=100)


def ask_as_a_crowd(lines, seconds):
    """Returns how many queries were sent, and how many got their own reply."""
    sent = answered = 0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for number, line in enumerate(lines, sent):
            line.send("throttle", id=number)
        for number, line in enumerate(lines, sent):
            reply = line.read()
            answered += reply["id"] == number and reply["status"] == "success"
        sent += len(lines)
    return sent, answered


def time_crowd(fleet, daemon, bystander, layout):
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
    crowds = {"quiet": [], "the crowd at another daemon": [Line(bystander) for _ in range(CROWD)],
              "the crowd at this daemon": [Line(daemon) for _ in range(CROWD)]}
    spans, counts = {title: [] for title in crowds}, []
    for title, lines in CROWD_TURNS * list(crowds.items()):
        start_ns = daemon.query("now")["local_ns"]
        if lines:
            counts.append(ask_as_a_crowd(lines, 1))
        else:
            time.sleep(1)
        spans[title].append((start_ns, daemon.query("now")["local_ns"]))
    sent, answered = map(sum, zip(*counts))
    yield Figure(f"{layout}: queries from {CROWD} clients", sent)
    yield Figure(f"{layout}: replies lost or mixed up", sent - answered, at_most=0)

    edges = daemon.records("edge")
    errors_ns = [rms([fleet.error_ns(edge) for edge in edges for start_ns, end_ns in turns
                      if start_ns <= edge["start_ns"] and edge["end_ns"] <= end_ns])
                 for turns in spans.values()]
    for title, error_ns in zip(spans, errors_ns):
        yield Figure(f"{layout}: RMS error, {title}", error_ns, "ns")
    yield Figure(f"{layout}: crowded against quiet", errors_ns[-1] / errors_ns[0], "x", at_most=1.5)


def prober_of(daemons):
    for each in daemons:
        each.wait_state()
    return wait_for("an edge", lambda: [each for each in daemons if each.records("edge")])[0]


def time_crowd_apart():
    allowed = os.sched_getaffinity(0)
    with Fleet() as fleet, Fleet() as others:
        daemons = fleet.on_loopback(2, "--window", "250ms", "--cores", max(allowed))
        bystander, = others.on_loopback(1)
        prober = prober_of(daemons)
        for each in (*daemons, bystander):
            for thread in map(int, os.listdir(f"/proc/{each.process.pid}/task")):
                if each is bystander or os.sched_getaffinity(thread) != {max(allowed)}:
                    os.sched_setaffinity(thread, allowed - {max(allowed)})
        os.sched_setaffinity(0, allowed - {max(allowed)})
        try:
            yield from time_crowd(fleet, prober, bystander, "own CPU")
        finally:
            os.sched_setaffinity(0, allowed)


def measure():
    with Fleet() as fleet, Fleet() as others, tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        write_big_host(fleet.folder / "host.xml")
        load = CounterFile(Path(memory, "load"), interval=0.0001)
        daemons = fleet.on_loopback(2, "--topology", fleet.folder / "host.xml", "--window", "250ms",
                                    *load.option)
        prober = prober_of(daemons)
        with load:
            yield from time_advice(prober, load)
        yield from time_queries(prober)
        yield from time_crowd(fleet, prober, *others.on_loopback(1), "shared CPUs")
    if len(os.sched_getaffinity(0)) > 1:
        yield from time_crowd_apart()
