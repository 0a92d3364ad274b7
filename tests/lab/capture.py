# SPDX-License-Identifier: BSD-3-Clause
"""An observer on a test host's interface, which shares no code with Sonde's own frames.

Run as a program there, it prints the UDP datagrams that arrive, as JSON, until it has enough.
"""

import json
import socket
import struct
import sys

ETH_P_ALL, SOL_PACKET, PACKET_AUXDATA, TP_STATUS_VLAN_VALID = 3, 263, 8, 16


def capture(host, interface, count):
    return json.loads(host.run(sys.executable, __file__, interface, count).stdout)


def sums_to_ones(data):
    return int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xffff == 0


def describe(frame, status, tag):
    ip, udp = frame[14:34], frame[34:]
    source_port, port, length, checksum = struct.unpack("!4H", udp[:8])
    tagged = status & TP_STATUS_VLAN_VALID
    return {"mac": frame[:6].hex(":"), "source": socket.inet_ntoa(ip[12:16]),
            "vlan": tag & 0xfff if tagged else None, "priority": tag >> 13 if tagged else None,
            "dscp": ip[1] >> 2, "ecn": ip[1] & 3, "source_port": source_port, "port": port,
            "payload_bytes": length - 8, "ip_checksum_right": sums_to_ones(ip),
            "udp_checksum_right": checksum != 0 and sums_to_ones(
                ip[12:20] + struct.pack("!HH", socket.IPPROTO_UDP, length) + udp[:length])}


def datagrams(interface):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        tap.bind((interface, ETH_P_ALL))
        tap.settimeout(30)
        while True:
            frame, ((_, _, extra),), _, origin = tap.recvmsg(16384, 64)
            status, _, _, _, _, tag, _ = struct.unpack("3I4H", extra)
            if (origin[2] != socket.PACKET_OUTGOING and frame[12:14] == b"\x08\x00"
                    and frame[23] == socket.IPPROTO_UDP):
                yield describe(frame, status, tag)


if __name__ == "__main__":
    print(json.dumps([seen for _, seen in zip(range(int(sys.argv[2])), datagrams(sys.argv[1]))]))
