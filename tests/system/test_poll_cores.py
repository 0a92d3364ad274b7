# SPDX-License-Identifier: BSD-3-Clause
"""The CPUs on which daemons poll when they share a machine."""

import os

import pytest


def test_daemons_that_outnumber_the_cpus_share_them_evenly(fleet, tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if os.geteuid() != 0 or len(cpus) < 2:
        pytest.skip("it needs two CPUs, and root for a mount namespace")
    # Claims are locks on /dev/null. With a file in its place, other tests' claims do not count.
    (claims := tmp_path / "claims").touch()
    chosen = []
    for daemon in fleet.on_loopback(4, start=False):
        daemon.prefix = ["taskset", "-c", f"{cpus[0]},{cpus[1]}", "unshare", "--mount", "sh", "-c",
                         'mount --bind "$0" /dev/null && exec "$@"', claims]
        daemon.start().query("now")
        chosen += os.sched_getaffinity(daemon.thread("sonde-poll"))
    assert sorted(chosen) == sorted(2 * cpus)
