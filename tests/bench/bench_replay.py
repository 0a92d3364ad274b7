# SPDX-License-Identifier: BSD-3-Clause
"""Recording, replay and journal look-ups, on files in the page cache.

The recorder writes one edge's exchanges in bursts that its ring can hold. `sonde replay` then reads
that file, its first six columns as another tool would write them, and those gzipped. Each rate is
the best of three whole runs, with all records printed. `awk` adding up one column of the same file
is the peer. Memory is the peak resident size, at the full length and at a tenth of it.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from bench import Figure
from lab.programs import BUILD, run

TIME_RECORD = BUILD / "tests/bench/record/time_record"
EXCHANGES = 800_000
ROWS = 4 * EXCHANGES


def rows_per_second(*command):
    def seconds():
        began = time.perf_counter()
        run(*command)
        return time.perf_counter() - began
    return ROWS / min(seconds() for _ in range(3))


def peak_kib(stamps, rows):
    done = run("/usr/bin/time", "-f", "%M", BUILD / "sonde", "replay", "--summary", "--json",
               stamps)
    (edge,) = json.loads(done.stdout)["edges"]
    assert edge["sent"] == rows // 4 and edge["fitted"] == edge["windows"], edge
    return int(done.stderr.split()[-1])


def derive(target, *command):
    with open(target, "wb") as out:
        subprocess.run(command, stdout=out, check=True)
    return target


def measure_replay(folder):
    own = folder / "own.csv"
    push_ns, written = map(float, run(TIME_RECORD, "record", own, EXCHANGES).stdout.split())
    yield Figure("recording: a poll core's time for an exchange", push_ns, "ns", at_most=100)
    yield Figure("recording: exchanges written", written / 1e6, "M/s")
    plain = derive(folder / "plain.csv", "cut", "-d,", "-f1-6", own)
    packed = derive(folder / "plain.csv.gz", "gzip", "-1", "-c", plain)
    for name, stamps in (("Sonde's recording", own), ("six columns", plain), ("gzipped", packed)):
        rate = rows_per_second(BUILD / "sonde", "replay", stamps)
        yield Figure(f"replay: {name}", rate / 1e6, "M rows/s", at_least=3)
    rate = rows_per_second("awk", "-F,", "{ sum += $6 - $5 } END { print sum }", plain)
    yield Figure("awk: six columns", rate / 1e6, "M rows/s")
    tenth = derive(folder / "tenth.csv", "head", f"-n{ROWS // 10 + 1}", plain)
    peak = peak_kib(plain, ROWS)
    yield Figure("replay: peak memory", peak / 1024, "MiB")
    yield Figure("replay: memory for ten times the rows", peak / peak_kib(tenth, ROWS // 10), "x",
                 at_most=1.1)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from measure_replay(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        minute_ms, week_ms = map(float, run(TIME_RECORD, "page", folder).stdout.split())
    yield Figure("journal: reading a minute out of a week", minute_ms, "ms")
    yield Figure("journal: reading a week of clock and wall records", week_ms, "ms")
