# SPDX-License-Identifier: BSD-3-Clause
"""A child that the daemon is starting has copies of all its descriptors for a moment."""

import ctypes
import os
from pathlib import Path

import pytest

from lab.programs import wait_for

SYS_PIDFD_GETFD = 438


def sockets_of(pid):
    found = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if os.readlink(link).startswith("socket:"):
                found.add((int(link.name), os.readlink(link)))
        except FileNotFoundError:
            pass
    return found


def test_a_client_may_leave_while_another_process_holds_its_socket(fleet):
    daemon, = fleet.on_loopback(1)
    daemon.wait_state()
    pid = daemon.process.pid
    before = sockets_of(pid)
    with daemon.connect() as client:
        client.sendall(b'{"type": "now"}\n')
        client.recv(4096)
        opened = sockets_of(pid) - before
        pidfd = os.pidfd_open(pid)
        copies = [ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, fd, 0) for fd, _ in opened]
        os.close(pidfd)
    if max(copies) < 0:
        pytest.skip("copying another process's descriptors is not allowed here")
    try:
        wait_for("the connection's end", lambda: not opened <= sockets_of(pid))
        for _ in range(20):
            assert daemon.query("now")["status"] == "success"
    finally:
        for fd in copies:
            if fd >= 0:
                os.close(fd)
