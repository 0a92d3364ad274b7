# SPDX-License-Identifier: BSD-3-Clause
"""A faulty router. Run as a program on a test host, it sends ICMP errors about flows that are fine."""

import json
import socket
import struct
import sys

# Type, code and the next four bytes: "time exceeded", "port unreachable" and "too big".
KINDS = ((11, 0, 0), (3, 3, 0), (3, 4, 600))


def send_icmp_noise(router, route, rounds):
    """`route` is one of the `routes` reply, from a host that is next to the router."""
    router.run(sys.executable, __file__, json.dumps(route), rounds)


def with_checksum(message):
    total = int.from_bytes(message + b"\0" * (len(message) % 2), "big") % 0xffff
    return message[:2] + struct.pack("!H", 0xffff - total) + message[4:]


def messages(route):
    ends = socket.inet_aton(route["src_address"]) + socket.inet_aton(route["dst_address"])
    for path in route["paths"]:
        quoted = (struct.pack("!BBHIBBH", 0x45, 0, 1500, 0x4000, 1, socket.IPPROTO_UDP, 0) + ends
                  + struct.pack("!4H", path["src_udp_port"], route["dst_udp_port"], 24, 0)
                  + b"SONDETRCnotours!")
        for kind, code, rest in KINDS:
            for length in len(quoted), 25:
                yield with_checksum(struct.pack("!BBHI", kind, code, 0, rest) + quoted[:length])


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as raw:
        for noise in int(sys.argv[2]) * list(messages(asked)):
            raw.sendto(noise, (asked["src_address"], 0))
