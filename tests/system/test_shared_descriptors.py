# SPDX-License-Identifier: BSD-3-Clause
"""A child that the daemon is starting has copies of all its descriptors for a moment."""

import ctypes
import os
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from lab.daemon import free_ports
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


def hold_copies(stack, pid, sockets):
    pidfd = os.pidfd_open(pid)
    copies = [ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, fd, 0) for fd, _ in sockets]
    os.close(pidfd)
    if max(copies) < 0:
        pytest.skip("copying another process's descriptors is not allowed here")
    for fd in copies:
        if fd >= 0:
            stack.callback(os.close, fd)


def watched_by_epoll(pid):
    """Named as sockets_of() names them."""
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            found |= {(int(fd), f"socket:[{int(inode, 16)}]")
                      for fd, inode in re.findall(r"tfd: *(\d+) .* ino:(\w+)", info.read_text())}
    return found


def test_a_client_may_leave_while_another_process_holds_its_socket(fleet):
    daemon, = fleet.on_loopback(1)
    daemon.wait_state()
    pid = daemon.process.pid
    before = sockets_of(pid)
    with ExitStack() as stack:
        with daemon.connect() as client:
            client.sendall(b'{"type": "now"}\n')
            client.recv(4096)
            opened = sockets_of(pid) - before
            hold_copies(stack, pid, opened)
        wait_for("the connection's end", lambda: not opened <= sockets_of(pid))
        for _ in range(20):
            assert daemon.query("now")["status"] == "success"


def test_a_gate_stops_watching_a_caller_whose_sockets_another_process_holds(fleet):
    port, = free_ports(1)
    daemon, = fleet.on_loopback(1, "--zmq", f"127.0.0.1:{port}")
    daemon.wait_state()
    pid = daemon.process.pid
    before = sockets_of(pid)
    with ExitStack() as stack:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as caller:
            caller.sendall(b"\xff")
            assert caller.recv(1) == b"\xff"  # ZeroMQ's greeting, so the gate has both its ends
            opened = (sockets_of(pid) - before) & watched_by_epoll(pid)
            hold_copies(stack, pid, opened)
        # ZeroMQ's own end may stay, since we keep the other end of that open.
        wait_for("both ends to close", lambda: len(opened - sockets_of(pid)) >= 2)
        assert not (opened - sockets_of(pid)) & watched_by_epoll(pid)
        assert daemon.query("now")["status"] == "success"
    daemon.stop()
