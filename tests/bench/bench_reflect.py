# SPDX-License-Identifier: BSD-3-Clause
"""Packets reflected a second on one core: sonded against dpdk-testpmd's macswap.

Each serves a memif link on one CPU, in turn, and sonde-pktgen sends frames of one size from another
as fast as the ring takes them. The generator is a zero-copy client, so it has less to do than either.
It is shown to saturate them in two ways: most of its bursts find the ring full, and nearly all that it
sends comes back, so it does not hold them up by reading slowly either.

testpmd is measured twice. First it gets one prepared frame, which it reads again and again from its
own cache. sonded cannot be given that, since it answers no probe twice. Then it gets the same fresh
probes as sonded. With many sessions, these take turns with one triplet each. testpmd moves frames
with DPDK's memif driver, and sonded with its own code for the rings, so the ratios hold for memif only.

A host can move two virtual CPUs so far apart that the generator is the slower side. Such a run measures
only the generator, so its round is counted and begun again, up to 60 times. The prepared frame comes
between two runs that would show that. Figures are the medians of five rounds.
"""

import contextlib
import os
import statistics
import subprocess

from bench import Figure
from lab.daemon import Fleet
from lab.pktgen import memif_reflector, report

ROUNDS, RETRIES_MAX = 5, 60
SATURATED_RATIO = 0.5
ZERO_COPY = ",zero-copy=yes"
GENERATOR_CPU, REFLECTOR_CPU = sorted(os.sched_getaffinity(0))[:2]
FLAT_OUT = ["--rate", 0, "--duration", "1s", "--core", GENERATOR_CPU,
            "--eal-args=--single-file-segments"]


@contextlib.contextmanager
def macswap(socket):
    process = subprocess.Popen(
        ["stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", "256", "--no-pci", "--no-shconf",
         "--no-telemetry", "--lcores", f"0@{GENERATOR_CPU},1@{REFLECTOR_CPU}",
         "--vdev", f"net_memif0,role=server,socket={socket}",
         "--", "--forward-mode=macswap", "--total-num-mbufs=8192", "--disable-link-check",
         "--no-mlockall"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        assert any("Press enter" in line for line in process.stdout), "testpmd did not start"
        yield
    finally:
        process.kill()
        process.communicate()


def flood_testpmd(mode):
    socket = f"sonde-bench-{os.getpid()}"
    aim = ["--mode", mode, "--port", f"dpdk:net_memif0,socket={socket}{ZERO_COPY}",
           "--to", "169.254.0.1", "--to-mac", "02:00:00:00:00:01"]
    with macswap(socket):
        return report(*aim, *FLAT_OUT)


def flood_sonded(sessions):
    with Fleet() as fleet:
        daemon, aim = memif_reflector(fleet, "--cores", REFLECTOR_CPU, client=ZERO_COPY)
        daemon.query("health_check")
        return report("--mode", "flood", "--peers", sessions, *aim, *FLAT_OUT)


RUNS = {"testpmd on probes": lambda: flood_testpmd("flood"),
        "testpmd macswap": lambda: flood_testpmd("cross"),
        "sonded": lambda: flood_sonded(1),
        "sonded, 32 sessions": lambda: flood_sonded(32),
        "sonded, 1,024 sessions": lambda: flood_sonded(1024)}


def run_round(may_give_up):
    reports = {}
    for name, flood in RUNS.items():
        reports[name] = flood()
        if may_give_up and reports[name]["queue_full_ratio"] < SATURATED_RATIO:
            return None
    return reports


def measure():
    rounds, retries = [], 0
    while len(rounds) < ROUNDS:
        if reports := run_round(may_give_up=retries < RETRIES_MAX):
            rounds.append(reports)
        else:
            retries += 1
    yield Figure("rounds that the generator limited", retries)

    def median(name, value):
        return statistics.median(value(each[name]) for each in rounds)

    def ratio(ours, theirs):
        return statistics.median(each[ours]["returned_pps"] / each[theirs]["returned_pps"]
                                 for each in rounds)

    for name in rounds[0]:
        yield Figure(f"{name}: reflected", median(name, lambda r: r["returned_pps"]) / 1e6, "Mpps")
        yield Figure(f"{name}: bursts that found its ring full",
                     100 * median(name, lambda r: r["queue_full_ratio"]), "%",
                     at_least=100 * SATURATED_RATIO)
        yield Figure(f"{name}: frames that came back",
                     100 * median(name, lambda r: r["returned_packets"] / r["sent_packets"]), "%",
                     at_least=99)
    yield Figure("sonded against testpmd", ratio("sonded", "testpmd macswap"), "x", at_least=0.5)
    yield Figure("sonded against testpmd on the same probes", ratio("sonded", "testpmd on probes"), "x",
                 at_least=0.75)
    yield Figure("32 sessions against one", ratio("sonded, 32 sessions", "sonded"), "x", at_least=0.9)
    yield Figure("1,024 sessions against one", ratio("sonded, 1,024 sessions", "sonded"), "x",
                 at_least=0.7)
