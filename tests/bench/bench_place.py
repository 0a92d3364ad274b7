# SPDX-License-Identifier: BSD-3-Clause
"""The whole command `sonde place`, from its start to its exit, in a fleet of 4,096 hosts.

Two real daemons stand among members of 8 rails that one program plays, with made-up statuses and
routes: leaves of 32 hosts, a lease on every fifth host and one lossy port. The command goes to the
daemon that is not the reference. The reference meanwhile keeps time and diagnoses as ever, and
place uses the faults and the map of that diagnosis.
"""

import json
import statistics
import time

from bench import Figure
from bench.crowd import crowded_fleet
from lab.programs import wait_for

NEEDS_ROOT = True
HOSTS, WANTED, RUNS = 4096, 256, 100


def times_ms(daemon, *words):
    """The runs are spread over several rounds of the diagnosis."""
    times = []
    for _ in range(RUNS):
        start = time.monotonic()
        output = daemon.sonde("place", "--hosts", WANTED, "--json", *words).stdout
        times.append(1000 * (time.monotonic() - start))
        reply = json.loads(output)
        numbers = {int(name[1:]) for name in reply["nodes"]}
        assert len(numbers) == WANTED and 100 not in numbers and not any(n % 5 == 4 for n in numbers)
        assert len({n // 32 for n in numbers}) == len(reply["leaves"]) == 10, reply
        assert len(reply["rails"]) == 8 and reply["optimal"] and reply["reference"] == "r0", reply
        time.sleep(0.05)
    return times


def measure():
    with crowded_fleet(HOSTS, HOSTS) as (_, relay):
        wait_for("a diagnosis of all", lambda: relay.query("faults").get("partial") is False, 90, 1)
        wait_for("the whole map", lambda: len(relay.query("place", hosts=WANTED)["leaves"]) == 10, 60, 1)
        for name, words in (("", ()), (", with --nodes", ("--nodes", f"r[2-{HOSTS - 1}]"))):
            times = times_ms(relay, *words)
            name = f"{WANTED} of {HOSTS} hosts{name}"
            yield Figure(f"{name}: median", statistics.median(times), "ms", at_most=50)
            yield Figure(f"{name}: 95th percentile", statistics.quantiles(times, n=20)[-1], "ms")
