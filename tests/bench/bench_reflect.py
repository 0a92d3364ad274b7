# SPDX-License-Identifier: BSD-3-Clause
"""Packets reflected a second on one core: sonded against dpdk-testpmd's macswap.

Each serves a memif link on one CPU, in turn, and sonde-pktgen sends frames of one size from another
as fast as the ring takes them. The generator is a zero-copy client, so it has less to do than either.
It is shown to saturate them in two ways: most of its bursts find the ring full, and nearly all that it
sends comes back, so it does not hold them up by reading slowly either.

The two cannot both have prepared frames, since sonded answers no probe twice. The limit is held
against testpmd on one prepared frame, which it reads again and again from its own cache, while sonded
fetches fresh probes from the other core. testpmd is also given those same probes, for a figure with
no limit: the generator has more to do then, and does not always saturate it. Figures are medians of
the rounds.
"""

import contextlib
import os
import statistics
import subprocess

from bench import Figure
from lab.daemon import Fleet
from lab.pktgen import memif_reflector, report

ROUNDS = 5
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


def flood_sonded():
    with Fleet() as fleet:
        daemon, aim = memif_reflector(fleet, "--cores", REFLECTOR_CPU, client=ZERO_COPY)
        daemon.query("health_check")
        return report("--mode", "flood", *aim, *FLAT_OUT)


def ratio(ours, theirs):
    return statistics.median(a["returned_pps"] / b["returned_pps"] for a, b in zip(ours, theirs))


def measure():
    prepared, same, ours = zip(*((flood_testpmd("cross"), flood_testpmd("flood"), flood_sonded())
                                 for _ in range(ROUNDS)))
    for name, reports in (("testpmd macswap", prepared), ("sonded", ours), ("testpmd on probes", same)):
        def median(value):
            return statistics.median(map(value, reports))

        yield Figure(f"{name}: reflected", median(lambda r: r["returned_pps"]) / 1e6, "Mpps")
        yield Figure(f"{name}: bursts that found its ring full",
                     100 * median(lambda r: r["queue_full_ratio"]), "%",
                     at_least=None if reports is same else 50)
        yield Figure(f"{name}: frames that came back",
                     100 * median(lambda r: r["returned_packets"] / r["sent_packets"]), "%", at_least=99)
    yield Figure("sonded against testpmd", ratio(ours, prepared), "x", at_least=0.5)
    yield Figure("sonded against testpmd on the same probes", ratio(ours, same), "x")
