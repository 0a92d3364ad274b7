# SPDX-License-Identifier: BSD-3-Clause
"""What the edge estimator costs.

Six million prepared exchanges, a microsecond apart with exponential delays, go through a reducer
and its tracker; the figure includes filling in their stamps. The live offset is then fitted 2,000
times from five seconds of slices. Each figure is the median of three runs.
"""

import json
import statistics

from bench import Figure
from lab.programs import BUILD, run


def measure():
    runs = [json.loads(run(BUILD / "tests/bench/estimate/time_estimate").stdout) for _ in range(3)]
    yield Figure("reducing an exchange", statistics.median(r["exchange_ns"] for r in runs), "ns")
    yield Figure("fitting a live offset", statistics.median(r["live_ns"] for r in runs) / 1e3, "us")
