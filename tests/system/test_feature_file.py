# SPDX-License-Identifier: BSD-3-Clause
"""What Node Feature Discovery and node-problem-detector get. tests/kubernetes has the whole way."""

import re
import signal
import time
from datetime import datetime

import pytest

from lab.programs import wait_for

OLD_TIERS = "# +expiry-time=2040-01-01T00:00:00Z\nsonde/leaf=a\nsonde/spine=b\n"


@pytest.mark.parametrize("old, kept", [(OLD_TIERS, OLD_TIERS), (OLD_TIERS + "other/role=admin\n", "")])
def test_health_expires_and_tiers_outlast_a_restart(fleet, old, kept):
    path = fleet.folder / "features"
    path.write_text(old)
    a, b = fleet.on_loopback(2, start=False)
    a.arguments += ["--feature-file", path]
    a.start().connect().close()
    assert a.sonde("health", status=2).stdout.startswith("udp:lo unknown") and path.read_text() == old
    b.start()
    expiry, rest = wait_for("a label", lambda: re.fullmatch(
        r"# \+expiry-time=(\S+)Z\nsonde/health=healthy\n(.*)", path.read_text(), re.S)).groups()
    assert 90 < datetime.fromisoformat(expiry + "+00:00").timestamp() - time.time() <= 120 and rest == kept
    assert a.sonde("health").stdout == "1 of 1 ports healthy\n"
    a.stop()
    assert "healthy" in path.read_text()
    said = a.sonde("health", status=2).stdout
    assert len(said.encode()) == 81 and said.endswith("...\n")


def test_a_link_that_goes_down_shows_in_the_label_and_the_status(fleet, network):
    hosts, path = network.pair(), fleet.folder / "features"
    words = ["--nodes", "a=10.77.0.1,b=10.77.0.2", "--port", "udp:eth0"]
    a = fleet.add("a", *words, "--feature-file", path, host=hosts[0]).start()
    fleet.add("b", *words, host=hosts[1]).start()
    wait_for("healthy", lambda: path.exists() and "sonde/health=healthy\n" in path.read_text())
    hosts[1].ip("link set eth0 down")
    wait_for("down", lambda: "sonde/health=down\n" in path.read_text())
    assert a.sonde("health", status=1).stdout.startswith("udp:eth0 down: ")
    assert "only lately" in a.sonde("health", "--lasting", "1h", status=2).stdout
    a.signal(signal.SIGSTOP)
    a.sonde("health", status=2)


def test_a_missing_folder_is_named(fleet):
    daemon, = fleet.on_loopback(1, "--feature-file", fleet.folder / "none/sonde")
    assert daemon.process.wait(30) == 2 and "features.d" in daemon.log()
