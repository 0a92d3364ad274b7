# SPDX-License-Identifier: BSD-3-Clause
"""The control channel alone, on loopback, over 6 s.

255 senders in another process each send 8 messages a second over real CURVE connections. Or the
channel writes once a second to members whose port is closed. The CPU is that of all its threads.
"""

from bench import Figure
from lab.daemon import free_ports
from lab.programs import BUILD, run


def load(senders=0, payload_bytes=0, absent=0):
    """The percent of a core, and the messages received a second."""
    port, closed = free_ports(2)
    share, rate = run(BUILD / "tests/bench/channel/load_channel", port, senders, payload_bytes,
                      absent, closed).stdout.split()
    return 100 * float(share), float(rate)


def measure():
    for kilobytes in (1, 25, 100):
        percent, rate = load(255, 1000 * kilobytes)
        yield Figure(f"255 senders of {kilobytes} KB: CPU", percent, "% core")
        yield Figure(f"255 senders of {kilobytes} KB: received", rate, "a second", at_least=2000)
    for absent in (255, 16384):
        yield Figure(f"{absent:,} absent members: CPU", load(absent=absent)[0], "% core")
