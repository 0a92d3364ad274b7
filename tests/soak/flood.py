# SPDX-License-Identifier: BSD-3-Clause
"""flood.py SEED KIND ARGUMENT... runs on one of the soak's switches, and floods one of its nodes.

It ends when its input closes, or after LONGEST_S.
"""

import contextlib
import random
import select
import socket
import struct
import sys
import time

LONGEST_S = 30
TICK_S = 0.01
FRAMES_PER_TICK = 100
ETH_P_ALL = 3
HEADERS_BYTES = 14 + 20 + 8
ZMTP_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")


def ticks():
    end = time.monotonic() + LONGEST_S
    while time.monotonic() < end and not select.select([sys.stdin], [], [], TICK_S)[0]:
        yield


def with_payload(frame, payload):
    """The frame's addresses around another payload, with no UDP checksum."""
    ip = frame[14:16] + struct.pack("!H", 28 + len(payload)) + frame[18:24] + b"\0\0" + frame[26:34]
    checksum = struct.pack("!H", -int.from_bytes(ip, "big") % 0xffff)
    return (frame[:14] + ip[:10] + checksum + ip[12:] + frame[34:38]
            + struct.pack("!HH", 8 + len(payload), 0) + payload)


def flood_cable(interface, port, choose_payload):
    """Overhears the probes on a node's cable, and sends the node what choose_payload makes of them."""
    payloads, envelope = [], None
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.bind((interface, ETH_P_ALL))
        tap.setblocking(False)
        for _ in ticks():
            # The queue runs empty, and the link may be down.
            with contextlib.suppress(OSError):
                while True:
                    frame, origin = tap.recvfrom(2048)
                    if (len(frame) > HEADERS_BYTES and frame[23] == socket.IPPROTO_UDP
                            and frame[36:38] == struct.pack("!H", int(port))):
                        payloads.append(frame[HEADERS_BYTES:])
                        envelope = frame if origin[2] == socket.PACKET_OUTGOING else envelope
            with contextlib.suppress(OSError):
                for _ in range(FRAMES_PER_TICK if envelope else 0):
                    tap.send(with_payload(envelope, choose_payload(payloads)))


def replayed_probes(interface, port):
    """The node's own and its peers', half of them from exchanges that may still be open."""
    flood_cable(interface, port, lambda heard: random.choice(random.choice((heard, heard[-12:]))))


def junk_probes(interface, port):
    def spoil(heard):
        probe, at = heard[-1], random.randrange(len(heard[-1]))
        return random.choice((random.randbytes(random.randrange(1400)), probe[:at],
                              probe[:at] + random.randbytes(4) + probe[at + 4:]))

    flood_cable(interface, port, spoil)


def junk_streams(address, port, query_socket):
    """Connections to the control port and the query socket. The latest few are left hanging."""
    targets = ((socket.AF_INET, (address, int(port)), b""),
               (socket.AF_INET, (address, int(port)), ZMTP_GREETING),
               (socket.AF_UNIX, query_socket, b'{"type":'))
    hanging = []
    for _ in ticks():
        for family, target, opening in targets:
            hanging.append(socket.socket(family))
            hanging[-1].settimeout(0.1)
            with contextlib.suppress(OSError):
                hanging[-1].connect(target)
                hanging[-1].send(opening + random.randbytes(random.randrange(2000)))
        while len(hanging) > 100:
            hanging.pop(0).close()


if __name__ == "__main__":
    random.seed(sys.argv[1])
    {each.__name__: each for each in (replayed_probes, junk_probes, junk_streams)}[sys.argv[2]](*sys.argv[3:])
