# SPDX-License-Identifier: BSD-3-Clause
"""`sonde report` on a day of 64 nodes.

The journal is invented: 256 edges of eight paths, and each node's clock, wall and load records, at
the default window. It is too large to store, so it comes through a pipe, and the time given is the
CPU time of `sonde report` alone. The peer is `sonde diagnose`, which parses every edge record in
full, on a hundredth of it. The page's time runs from the start of its loading in headless Chromium
until every plot is laid out.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from bench import Figure
from lab import made_journal
from lab.browser import evaluate
from lab.programs import BUILD

NAMES = [f"gpu{number:02}" for number in range(64)]
WINDOWS = 86400 * 10**9 // made_journal.WINDOW_NS


def feed(words, windows):
    """Returns the bytes that the command read, and its use of resources."""
    process = subprocess.Popen([BUILD / "sonde", *words, "-"], stdin=subprocess.PIPE,
                               stdout=subprocess.DEVNULL, pipesize=1 << 20)
    with process.stdin as pipe:
        size = sum(map(pipe.write, made_journal.windows(NAMES, windows, wander_ns=10**6)))
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def measure():
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "day.html"
        size, cpu_s, peak_kib = feed(["report", "-o", page], WINDOWS)
        drawn_ms, windows = evaluate(page, """return [+document.body.dataset.drawnMs,
                                              sum(data.edges.map(edge => edge.windows))]""")
        assert windows == 256 * WINDOWS
        yield Figure("a day of 64 nodes: the journal", size / 1e9, "GB")
        yield Figure("report: CPU time", cpu_s, "s", at_most=30)
        yield Figure("report: rate", size / cpu_s / 1e6, "MB/s")
        yield Figure("report: peak memory", peak_kib / 1024, "MiB", at_most=256)
        yield Figure("report: the page", page.stat().st_size / 1e6, "MB", at_most=3)
        yield Figure("report: Chromium loads and draws it", drawn_ms, "ms", at_most=1000)
    size, cpu_s, _ = feed(["diagnose"], WINDOWS // 100)
    yield Figure("diagnose: rate", size / cpu_s / 1e6, "MB/s")
