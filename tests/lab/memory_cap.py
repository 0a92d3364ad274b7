# SPDX-License-Identifier: BSD-3-Clause
"""Running a program in 256 MiB of address space."""

import os

import pytest

# Each further arena would reserve 64 MiB of it.
CAP = ["env", "MALLOC_ARENA_MAX=1", "prlimit", f"--as={256 << 20}"]

needs_cap = pytest.mark.skipif("SONDE_SANITIZED" in os.environ, reason="ASan needs address space")
