# SPDX-License-Identifier: BSD-3-Clause
"""Many connections without a key to a test daemon's port on loopback."""

import re
import resource
import socket
import struct
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def greeting(mechanism):
    return b"\xff" + bytes(8) + b"\x7f\x03\x01" + mechanism.ljust(52, b"\0")


def half_a_handshake(frame_bytes):
    """A greeting, and a command of this size that lacks its last byte."""
    return greeting(b"CURVE") + b"\x06" + struct.pack("!Q", frame_bytes) + bytes(frame_bytes - 1)


@contextmanager
def crowd(port, count, text=b""):
    """Each sends the text, or as much as the daemon takes of it, and stays."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        callers = []
        for _ in range(count):
            with suppress(ConnectionError):
                callers.append(stack.enter_context(socket.create_connection(
                    ("127.0.0.1", port), 30, source_address=("127.0.0.9", 0))))
                callers[-1].sendall(text)
        yield callers


def control_port(daemon):
    return int(re.search(rf"\b{daemon.name}=127.0.0.1:(\d+)", " ".join(map(str, daemon.arguments)))[1])


def peak_memory_mib(daemon):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1024
