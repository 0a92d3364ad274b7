# SPDX-License-Identifier: BSD-3-Clause
"""chrony and ptp4l between two test hosts, as yardsticks.

Both hosts share one oscillator, so whatever offset a peer reports is its error. Neither may steer
the clock: they are told not to, and they run without CAP_SYS_TIME.
"""

import contextlib
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from lab.daemon import rms
from lab.programs import run
from lab.unpack import library_environment, unpack

CHRONY_SETTLE_S = 12
HARMLESS = ["setpriv", "--bounding-set", "-sys_time", "--inh-caps", "-sys_time"]


@dataclass
class Accuracy:
    rms_error_ns: float
    bound_ns: Optional[float]  # the median half-width of its interval, if it gives one


def unpacked():
    return unpack("peers", ["chrony", "linuxptp"])


@contextlib.contextmanager
def _running(host, program, *words, log):
    with open(log, "w") as output:
        process = subprocess.Popen([*host.prefix, *HARMLESS, unpacked() / "usr/sbin" / program,
                                    *map(str, words)], stdout=output, stderr=output,
                                   env=library_environment(unpacked()))
    try:
        yield
        assert process.poll() is None, f"{program} stopped:\n{log.read_text()}"
    finally:
        process.terminate()
        process.wait()


def _chronyd(host, folder, role, *lines):
    config = folder / f"{role}.conf"
    config.write_text("\n".join([*lines, "cmdport 0", f"pidfile {folder}/{role}.pid",
                                 f"bindcmdaddress {folder}/{role}.sock", ""]))
    return _running(host, "chronyd", "-x", "-d", "-u", "root", "-f", config,
                    log=folder / f"{role}.log")


def chrony(server, client, seconds):
    """chrony at its best on a LAN: interleaved, with 64 polls a second and a median filter.

    Once it has settled, `chronyc tracking` gives its offset, and its bound: half the root delay
    plus the root dispersion.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        source = f"server {server.address} minpoll -6 maxpoll -6 xleave filter 15"
        with _chronyd(server, folder, "server", "local stratum 1", f"allow {client.address}"), \
                _chronyd(client, folder, "client", source, "port 0"):
            time.sleep(CHRONY_SETTLE_S)
            for _ in range(int(seconds * 4)):
                time.sleep(0.25)
                rows.append(run(unpacked() / "usr/bin/chronyc", "-c", "-h", folder / "client.sock",
                                "tracking", env=library_environment(unpacked())).stdout.split(","))
    assert all(row[-1].strip() == "Normal" for row in rows), f"chrony is not in sync: {rows[-1]}"
    return Accuracy(rms([float(row[4]) * 1e9 for row in rows]),
                    statistics.median((float(row[10]) / 2 + float(row[11])) * 1e9 for row in rows))


def _ptp4l(host, interface, folder, role, *lines):
    config = folder / f"{role}.conf"
    config.write_text("\n".join([
        "[global]", "time_stamping software", "free_running 1", "use_syslog 0",
        "logAnnounceInterval -3", "logSyncInterval -4", "logMinDelayReqInterval -4",
        "freq_est_interval 0", "summary_interval -4", f"uds_address {folder}/{role}.sock",
        *lines, ""]))
    return _running(host, "ptp4l", "-m", "-i", interface, "-f", config, log=folder / f"{role}.log")


def ptp4l(server, client, seconds, interface="eth0"):
    """ptp4l with software stamps and 16 syncs a second. Each second it logs one `master offset`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with _ptp4l(server, interface, folder, "server", "priority1 1"), \
                _ptp4l(client, interface, folder, "client", "slaveOnly 1"):
            time.sleep(seconds + 2)
        log = (folder / "client.log").read_text()
    offsets = [int(offset) for offset in re.findall(r"master offset +(-?\d+)", log)]
    assert len(offsets) >= 8, f"ptp4l is not in sync:\n{log}"
    return Accuracy(rms(offsets[2:]), None)
