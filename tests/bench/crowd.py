# SPDX-License-Identifier: BSD-3-Clause
"""A real reference and a real relay, in a fleet whose other members tests/bench/fleet/crowd.c plays."""

import subprocess
from contextlib import contextmanager

from lab.daemon import Clock, Fleet
from lab.network import Network
from lab.programs import BUILD, wait_for

PORT = 7000


@contextmanager
def crowded_fleet(expected, active):
    """Yields the two daemons once every active member has time, and checks at the end that all still do."""
    with Network() as network, Fleet() as fleet:
        host = network.host()
        reference, relay = (fleet.add(name, "--nodes", f"r[0-{expected - 1}]=127.0.0.1", "--control-port",
                                      PORT, host=host, clock=Clock()).start() for name in ("r0", "r1"))
        assert reference.query("force_quorum")["status"] == "success"
        wait_for("the relay's vote", lambda: relay.telemetry()["quorum"]["votes"])
        counts = fleet.folder / "counts"
        command = [*host.prefix, BUILD / "tests/bench/fleet/crowd", str(active), str(PORT), fleet.key,
                   relay.telemetry()["boot_id"], "300"]

        def all_have_time():
            return counts.read_text().split()[-1:] == [str(active - 2)]

        with counts.open("w") as output, subprocess.Popen(command, stdout=output) as crowd:
            try:
                wait_for("every member's time", all_have_time, 120, 0.5)
                yield reference, relay
                assert all_have_time(), counts.read_text()
            finally:
                crowd.kill()
