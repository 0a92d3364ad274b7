# SPDX-License-Identifier: BSD-3-Clause
"""`sonde stragglers` on 64 ranks of 10,000 collectives, beside Python's json only loading them.

Each collective stands beside one other kernel launch, in Kineto's layout. Python loads 4 of the traces.
"""

import json
import sys
import tempfile
from pathlib import Path

from bench import Figure
from bench.bench_align import LAUNCH, cost
from lab.programs import BUILD, sonde
from lab.traces import EPOCH_NS, Host, write_lines

RANKS, COLLECTIVES, LATE_RANK = 64, 10_000, 17
KERNEL = """
  {{
    "ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)",
    "pid": 0, "tid": 40, "ts": {ts}, "dur": {dur},
    "args": {{
      "Collective name": "allreduce", "In msg nelems": 6637568, "Group size": 64, "dtype": "Float",
      "Process Group Name": "0"
    }}
  }},"""
LOAD = "import gc, json, sys; gc.disable(); [len(json.load(open(path, 'rb'))) for path in sys.argv[1:]]"


def events(late_us):
    return "".join(
        LAUNCH.format(op="mm", ts=ts, call=ts, start=ts, cpu=9, gpu=9, size=1, id=ts).replace("@", "")
        + KERNEL.format(ts=ts + 100 + late_us, dur=800 - late_us)
        for ts in range(0, COLLECTIVES * 1000, 1000))


def measure():
    texts = [events(0), events(500)]
    with tempfile.TemporaryDirectory() as name:
        journal = write_lines(Path(name, "journal.jsonl"), Host("gpu1").records())
        paths = [Path(name, f"gpu1.{rank}.json") for rank in range(RANKS)]
        for rank, path in enumerate(paths):
            path.write_text(f'{{"distributedInfo": {{"rank": {rank}}}, "baseTimeNanoseconds": {EPOCH_NS}, '
                            f'"traceEvents": [{texts[rank == LATE_RANK]}{{}}]}}')
        size_mb = paths[0].stat().st_size / 1e6
        words = ["stragglers", "--journal", journal, "--json"]
        assert json.loads(sonde(*words, *paths[16:20]).stdout)["ranks"][0]["rank"] == LATE_RANK

        seconds, megabytes = cost(BUILD / "sonde", *words, *paths)
        yield Figure(f"sonde stragglers on {RANKS * size_mb / 1e3:.1f} GB", RANKS * size_mb / seconds, "MB/s")
        python_seconds, _ = cost(sys.executable, "-c", LOAD, *paths[:4])
        yield Figure("Python's json, loading only", 4 * size_mb / python_seconds, "MB/s")
        yield Figure(f"memory for {RANKS} ranks", megabytes, "MB", at_most=64)
        yield Figure("memory for 4 ranks", cost(BUILD / "sonde", *words, *paths[:4])[1], "MB")
