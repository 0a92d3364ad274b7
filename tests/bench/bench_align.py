# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align` on a 2 GB trace, beside Python's json loading and dumping the same data.

The trace is made here in Kineto's layout and mix of events: operators, runtime calls, flows and
kernels, with the base after the events. Both programs read a file and write one. Python takes its
fastest way, json.dumps(json.load()). The whole trace would cost it many gigabytes, so it takes a
tenth of the events, as files of 64 MB, with the garbage collector off; both favour it.
SONDE_BENCH_WHOLE=1 gives it the whole file instead. Memory is the peak resident size.
"""

import gzip
import os
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from bench import Figure
from lab.programs import BUILD, run
from lab.traces import EPOCH_NS, Host, write_lines

TRACE_BYTES = int(os.environ.get("SONDE_BENCH_TRACE_BYTES", 2 * 10**9))
PART_BYTES = 64 * 10**6
PYTHON = """
import gc, gzip, json, sys
gc.disable()
with (gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rb") as given:
    trace = json.load(given)
with open(sys.argv[2], "w") as out:
    out.write(json.dumps(trace))
"""
LAUNCH = """
  {{
    "ph": "X", "cat": "cpu_op", "name": "aten::{op}", "pid": 29102, "tid": 29197,
    "ts": @{ts:.3f}, "dur": {cpu:.3f},
    "args": {{
      "External id": {id},"Record function id": 0, "Sequence number": {size}, "Fwd thread id": 1,
      "Ev Idx": {id}
    }}
  }},
  {{
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 29102, "tid": 29197,
    "ts": @{call:.3f}, "dur": 4.125,
    "args": {{
      "External id": {id},      "cbid": 211, "correlation": {id}
    }}
  }},
  {{
    "ph": "s", "id": {id}, "pid": 29102, "tid": 29197, "ts": @{call:.3f},
    "cat": "ac2g", "name": "ac2g"
  }},
  {{
    "ph": "X", "cat": "kernel", "name": "void at::native::{op}_kernel<4, float>(int, float*)",
    "pid": 0, "tid": 7, "ts": @{start:.3f}, "dur": {gpu:.3f},
    "args": {{
      "External id": {id}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {id},
      "registers per thread": 40, "shared memory": 400, "blocks per SM": 4.740741, "warps per SM": 75.851852,
      "grid": [{size}, 1, 1], "block": [512, 1, 1], "est. achieved occupancy %": 75
    }}
  }},
  {{
    "ph": "f", "id": {id}, "pid": 0, "tid": 7, "ts": @{start:.3f},
    "cat": "ac2g", "name": "ac2g", "bp": "e"
  }},"""


def second_of_events(launches):
    """Its times lack their whole seconds, which go in place of each @."""
    draw = random.Random(1)
    starts = sorted(draw.uniform(100_000, 990_000) for _ in range(launches))
    return "".join(LAUNCH.format(
        op=draw.choice(["add_", "mm", "convolution_backward", "copy_", "native_batch_norm"]), ts=ts,
        call=ts + 2, start=ts + draw.uniform(9, 900), cpu=draw.uniform(7, 90), gpu=draw.uniform(1, 900),
        size=draw.randrange(9000), id=50000 + number) for number, ts in enumerate(starts)).encode()


def write_trace(path, size_bytes, second):
    with (gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb")) as out:
        out.write(b'{"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": [')
        for number in range(max(size_bytes // len(second), 1)):
            out.write(second.replace(b"@", b"%d" % (4_000_000 + number)))
        out.write(b'{}], "baseTimeNanoseconds": %d}' % (EPOCH_NS - 4_000_000 * 10**9))
    return path


def cost(*command, **options):
    """Seconds, and peak megabytes. GNU time forks it, so our own size does not count."""
    start = time.monotonic()
    done = run("/usr/bin/time", "-f", "%M", *command, timeout=900, **options)
    return time.monotonic() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def measure():
    second = second_of_events(4000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out = folder / "out.json"
        journal = write_lines(folder / "journal.jsonl", Host("gpu1", 345_678, 20, -7).records(-2, 600))

        def align(*words, **options):
            out.unlink(missing_ok=True)
            return cost(BUILD / "sonde", "align", "--journal", journal, "-o", out, *words, **options)

        def python_seconds(path):
            out.unlink(missing_ok=True)
            return cost(sys.executable, "-c", PYTHON, path, out)[0]

        whole = write_trace(folder / "gpu1.json", TRACE_BYTES, second)
        part = whole if os.environ.get("SONDE_BENCH_WHOLE") else write_trace(
            folder / "part.json", PART_BYTES, second)
        seconds, megabytes = align(whole)
        own_rate = whole.stat().st_size / seconds / 1e6
        parts = max(TRACE_BYTES // 10 // part.stat().st_size, 1)
        python_rate = parts * part.stat().st_size / sum(python_seconds(part) for _ in range(parts)) / 1e6
        yield Figure(f"sonde align on {whole.stat().st_size / 1e9:.1f} GB", own_rate, "MB/s")
        yield Figure("Python's json", python_rate, "MB/s")
        yield Figure("speed against Python's json", own_rate / python_rate, "x", at_least=5)
        yield Figure("memory", megabytes, "MB", at_most=64)
        whole.unlink()

        packed = write_trace(folder / "gpu1.json.gz", PART_BYTES, second)
        yield Figure("speed against Python's, from gzip", python_seconds(packed) / align(packed)[0], "x")

        (folder / "many").mkdir()
        small = second_of_events(50)
        for rank in range(1024):
            write_trace(folder / f"many/gpu1_{rank}.json", 0, small)
        seconds, megabytes = align(
            folder / "many", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
        yield Figure("1,024 small traces, with at most 1,024 open files", seconds, "s")
        yield Figure("memory for them", megabytes, "MB", at_most=64)
