# SPDX-License-Identifier: BSD-3-Clause
"""Three ways to keep a daemon from running. Each is a context manager."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from lab.background import repeating

CGROUPS = Path("/sys/fs/cgroup")
PERIOD_US = 100_000


def mostly_stopped(daemon, running_s=0.1):
    """Stopped for the rest of each second."""
    def stop_and_go(wait):
        daemon.signal(signal.SIGSTOP)
        wait(1 - running_s)
        daemon.signal(signal.SIGCONT)
        wait(running_s)

    return repeating(stop_and_go)


def can_set_quota():
    unified = CGROUPS / "cgroup.subtree_control"
    return os.access(CGROUPS / "cpu/cpu.cfs_quota_us", os.W_OK) or (
        os.access(unified, os.W_OK) and "cpu" in unified.read_text().split())


@contextlib.contextmanager
def cpu_quota(daemon, cpus=0.1):
    is_v1, pid = (CGROUPS / "cpu/cpu.cfs_quota_us").exists(), daemon.process.pid
    root = CGROUPS / "cpu" if is_v1 else CGROUPS
    memberships = [line.split(":") for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    home = next(path for _, names, path in memberships if ("cpu" if is_v1 else "") in names.split(","))
    group = root / f"sonde-{daemon.dir.parent.name}-{daemon.name}"
    group.mkdir()
    try:
        (group / ("cpu.cfs_quota_us" if is_v1 else "cpu.max")).write_text(str(int(cpus * PERIOD_US)))
        (group / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        for member in (group / "cgroup.procs").read_text().split():
            (root / home.lstrip("/") / "cgroup.procs").write_text(member)
        group.rmdir()


@contextlib.contextmanager
def busy_processes(cpus, each):
    """That many spin on each of these CPUs, for eleven minutes at most."""
    spin = ["timeout", "660", "sh", "-c", "while :; do :; done"]
    spinners = [subprocess.Popen(["taskset", "-c", str(cpu), *spin]) for cpu in cpus for _ in range(each)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.terminate()
        for spinner in spinners:
            spinner.wait()
