# SPDX-License-Identifier: BSD-3-Clause
"""pytest -s tests/soak runs for $SONDE_SOAK_S seconds (1200), with faults drawn from $SONDE_SEED.

The run has process, mount and network namespaces of its own. So its floods can reach nothing else,
and however it ends, the kernel removes all that it made.
"""

import json
import os
import subprocess
import sys

import pytest

from lab.programs import ROOT
from soak.findings import CHECKS

ISOLATED = ["setpriv", "--pdeathsig", "KILL",
            "unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
OVERTIME_S = 300


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("the soak needs root")
    length_s, folder = int(os.environ.get("SONDE_SOAK_S", 1200)), tmp_path_factory.mktemp("soak")
    subprocess.run([*ISOLATED, sys.executable, "-um", "soak", str(length_s), folder],
                   cwd=ROOT / "tests", check=True, timeout=length_s + OVERTIME_S)
    return folder


@pytest.mark.parametrize("check", CHECKS)
def test_soak(outcome, check):
    failures = json.loads((outcome / "failures.json").read_text())[check]
    assert not failures, "\n".join([f"{len(failures)} times; logs and journals are in {outcome}",
                                    *failures[:10]])
