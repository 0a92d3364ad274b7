# SPDX-License-Identifier: BSD-3-Clause
"""What sampling the load and the wall clock costs, at default settings.

The real sampler reads eight fake ConnectX in real time. Each firmware command takes 100 us: one for
a count of RDMA bytes, and 37 under the rtnl lock for the driver's statistics. It runs for 20 s with
nobody using the advice, and for 20 s with somebody. Then the load changes at the moment that a calm
sampler is first asked. As root, the samplers' threads are also timed through schedstat, in a daemon
with eight idle veth rails.
"""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from bench import Figure
from lab.daemon import Fleet
from lab.network import Network
from lab.programs import BUILD, run

SECONDS = 20
RAILS = 8
SAMPLERS = ("sonde-load", "sonde-wall")


def measure_fakes():
    with tempfile.TemporaryDirectory() as root:
        output = run(BUILD / "tests/bench/load/time_sampler", root, SECONDS, timeout=300).stdout
    calm, prompt, *steps = map(json.loads, output.splitlines())
    yield Figure("Time with the rtnl lock held, eight fake ConnectX at 100 us a command",
                 100 * max(calm["rtnl"], prompt["rtnl"]), "%", at_most=3)
    for title, costs in (("nobody asks", calm), ("advice in use", prompt)):
        yield Figure(f"{title}: firmware commands", costs["commands_per_s"], "/s")
        yield Figure(f"{title}: time spent waiting for them", 100 * costs["reading"], "%")
    delays_ms = [step["delay_ms"] for step in steps]
    yield Figure("first advice after a pause follows the load, median",
                 statistics.median(delays_ms), "ms")
    yield Figure(f"first advice after a pause follows the load, worst of {len(delays_ms)}",
                 max(delays_ms), "ms", at_most=100)


def usage(daemon, name):
    """A thread's seconds on a CPU, and how often it was given one."""
    fields = Path(f"/proc/{daemon.process.pid}/task/{daemon.thread(name)}/schedstat").read_text()
    return int(fields.split()[0]) / 1e9, int(fields.split()[2])


def measure_threads(daemon, title):
    before = [usage(daemon, name) for name in SAMPLERS]
    time.sleep(SECONDS / 2)
    for name, (cpu_before_s, runs_before) in zip(SAMPLERS, before):
        cpu_s, runs = usage(daemon, name)
        yield Figure(f"{title}: CPU of {name}", 200 * (cpu_s - cpu_before_s) / SECONDS, "%")
        yield Figure(f"{title}: wake-ups of {name}", 2 * (runs - runs_before) / SECONDS, "/s")


def measure_veth():
    with Network() as network, Fleet() as fleet:
        hosts = [network.host() for _ in range(2)]
        ports = []
        for rail in range(RAILS):
            network.switch(hosts, rail)
            ports += ["--port", f"udp:eth{rail}"]
        daemon, _ = fleet.on_hosts(hosts, *ports, "--cadence", "100ms")
        daemon.wait_state()
        yield from measure_threads(daemon, "eight veth, nobody asks")
        daemon.query("throttle")
        yield from measure_threads(daemon, "eight veth, advice in use")


def measure():
    yield from measure_fakes()
    if os.geteuid() == 0:
        yield from measure_veth()
