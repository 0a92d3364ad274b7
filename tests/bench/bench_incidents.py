# SPDX-License-Identifier: BSD-3-Clause
"""`sonde incidents` on half a year of a large fleet's faults.

The reference starts with a made-up store: 1,000 incidents a day among 16,384 hosts of 8 rails, each
record as long as a real one. Two keepers start with nothing, and a fourth daemon is asked.
"""

import json
import random
import statistics
import time

from bench import Figure
from lab.daemon import Clock, Fleet
from lab.programs import wait_for

DAYS, PER_DAY, HOSTS = 180, 1000, 16384
DAY_NS = 86400 * 10**9
RUNS = 5
FLOW = {"src": "gpu00001", "src_port": "verbs:mlx5_1:1", "dst": "gpu00002", "dst_port": "verbs:mlx5_1:1",
        "path": 3, "protocol": "udp", "src_address": "10.78.1.2", "src_udp_port": 38471,
        "dst_address": "10.78.3.2", "dst_udp_port": 37038, "flow_label": None}
UNSET = dict.fromkeys(("peer", "peer_port", "switch", "from", "to", "rail", "paths", "rtt_p50_ns"))


def write_store(path, now_ns):
    """Returns the beginning and the node of each. One in four is lossy, and lists flows."""
    chance, made = random.Random(1), []
    with path.open("w") as out:
        out.write('{"type":"incidents","v":1}\n')
        for number in range(1, DAYS * PER_DAY + 1):
            host, rail = chance.randrange(HOSTS), chance.randrange(8)
            node, port, place = f"gpu{host:05}", f"verbs:mlx5_{rail}:1", f"{8 * host + rail + 1:016x}"
            kind = "dead" if number % 4 else "lossy"
            first_ns = now_ns - DAYS * DAY_NS + (number - 1) * DAY_NS // PER_DAY
            fault = {"id": place, "kind": kind, "scope": "port", "node": node, "port": port, **UNSET,
                     "direction": "both", "certain": True, "loss_ratio": 0.02, "edges": 4,
                     "summary": f"{node} {port}, both ways",
                     "addresses": [], "members": [], "alternatives": [],
                     "evidence": "25 of 1284 packets were lost (1.95%), on 4 of its 4 edges",
                     "flows": [FLOW] * 4 * (kind == "lossy"), "hosts": node}
            out.write(json.dumps(
                {"type": "incident", "v": 1, "node": "n0", "run_id": f"{number // PER_DAY + 1:016x}",
                 "serial": number, "incident": f"{number:016x}", "revision": 2, "open": False,
                 "first_ns": first_ns, "last_ns": first_ns + 10**10, "wall_offset_ns": 0, "fault_id": place,
                 "kind": kind, "hosts": node, "fault": fault}, separators=(",", ":")) + "\n")
            made.append((first_ns, node))
    return made


def timed(daemon, *words):
    """The median time in ms, and the made-up faults of the last reply."""
    times = []
    for _ in range(RUNS):
        start = time.monotonic()
        output = daemon.sonde("incidents", "--json", *words).stdout
        times.append(1000 * (time.monotonic() - start))
    return statistics.median(times), [
        fault for fault in json.loads(output)["faults"] if fault["node"].startswith("gpu")]


def measure():
    with Fleet() as fleet:
        reference, keeper, *others = daemons = fleet.on_loopback(4, start=False)
        reference.dir.mkdir()
        store, now_ns = reference.dir / "incidents.log", time.time_ns()
        made, size = write_store(store, now_ns), store.stat().st_size
        yield Figure(f"{len(made):,} incidents: the store", size / 2**20, "MiB", at_most=256)

        start = time.monotonic()
        for daemon in daemons:
            daemon.clock = Clock()
            daemon.start()
        copy = keeper.dir / "incidents.log"
        wait_for("a whole copy", lambda: copy.exists() and copy.stat().st_size >= size, 120, 0.2)
        yield Figure("two new keepers catch up", time.monotonic() - start, "s")

        took_ms, faults = timed(others[1], "--since", "12h")
        assert abs(sum(fault["count"] for fault in faults) - PER_DAY / 2) <= 2
        yield Figure("sonde incidents --since 12h", took_ms, "ms", at_most=1000)
        took_ms, faults = timed(others[1], "--nodes", "gpu[00000-00031]")
        assert sum(fault["count"] for fault in faults) == sum(node < "gpu00032" for _, node in made)
        yield Figure(f"sonde incidents, {DAYS} days of 32 hosts", took_ms, "ms", at_most=1000)
        took_ms, faults = timed(others[1])
        assert len(faults) > 900
        yield Figure(f"sonde incidents, {DAYS} days of all", took_ms, "ms", at_most=1000)
