# SPDX-License-Identifier: BSD-3-Clause
"""What a large fleet costs its reference and a relay.

Both are real daemons, and all their threads are counted for 10 s. One program plays the other members
over real connections: hosts of 8 rails, each of which reports 16 edges for every solve and its status
every second. The relay has its share of them. The run fails unless every member has time throughout.
"""

import time

from bench import Figure
from bench.crowd import crowded_fleet

NEEDS_ROOT = True


def load(count):
    """The shares of a core that the two take, and the reference's bytes a second."""
    with crowded_fleet(count, count) as (reference, relay):
        def totals():
            return time.monotonic(), reference.cpu_s(), relay.cpu_s()

        def traffic():
            control = reference.telemetry()["control"]
            return time.monotonic(), control["sent_bytes"] + control["received_bytes"]

        time.sleep(3)
        traffic_before, before = traffic(), totals()
        time.sleep(10)
        seconds, reference_s, relay_s = (now - then for now, then in zip(totals(), before))
        traffic_s, traffic_bytes = (now - then for now, then in zip(traffic(), traffic_before))
    return reference_s / seconds, relay_s / seconds, traffic_bytes / traffic_s


def measure():
    for count, most in ((255, None), (1024, None), (4096, 40), (16384, 100)):
        reference, relay, rate = load(count)
        yield Figure(f"reference of {count:,}: CPU", 100 * reference, "% core", at_most=most)
        yield Figure(f"reference of {count:,}: control traffic", rate / 1e6, "MB/s")
        yield Figure(f"a relay of {count:,}: CPU", 100 * relay, "% core", at_most=5)
