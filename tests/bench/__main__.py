# SPDX-License-Identifier: BSD-3-Clause
"""Runs the named benchmarks, or all. Exits with 1 if a figure misses its limit."""

import importlib
import os
import sys
from pathlib import Path

known = sorted(path.stem[len("bench_"):] for path in Path(__file__).parent.glob("bench_*.py"))
if not set(sys.argv[1:]) <= set(known):
    sys.exit(f"the benchmarks are: {' '.join(known)}")

missed = 0
for name in sys.argv[1:] or known:
    module = importlib.import_module(f"bench.bench_{name}")
    print(f"{name}: {module.__doc__.splitlines()[0]}", flush=True)
    if getattr(module, "NEEDS_ROOT", False) and os.geteuid() != 0:
        print("  skipped: network namespaces need root")
        continue
    for figure in module.measure():
        print(figure, flush=True)
        missed += not figure.holds()
sys.exit(1 if missed else 0)
