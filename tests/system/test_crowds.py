# SPDX-License-Identifier: BSD-3-Clause
"""Callers without a key hold few descriptors and little memory, and keep nobody out."""

import json
import os
from contextlib import ExitStack

import pytest

from lab.crowd import control_port, crowd, greeting, half_a_handshake, peak_memory_mib
from lab.daemon import free_ports
from lab.programs import sonde, wait_for
from lab.scheduling import Line
from lab.users import NOBODY, as_user

FEW_FILES = ["prlimit", "--nofile=1024:1024"]


def ask_by_zeromq(port, keys=()):
    zmq = pytest.importorskip("zmq")
    with zmq.Context() as context, context.socket(zmq.REQ) as client:
        client.linger, client.rcvtimeo = 0, 20000
        for name in keys:
            setattr(client, name, keys[name].encode())
        client.connect(f"tcp://127.0.0.1:{port}")
        client.send_json({"type": "health_check"})
        return client.recv_json()["status"]


@pytest.mark.parametrize("text", [b"", greeting(b"CURVE")], ids=["idle", "greeting"])
def test_members_and_clients_get_in_through_a_crowd(fleet, text):
    a, b = fleet.on_loopback(2, "--window", "250ms", start=False)
    zmq_port, = free_ports(1)
    sonde("keygen", clients_key := fleet.folder / "clients.key")
    a.prefix = FEW_FILES
    a.arguments += ["--zmq", f"127.0.0.1:{zmq_port}", "--zmq-key-file", clients_key]
    a.start().connect().close()
    with crowd(control_port(a), 1100, text), crowd(zmq_port, 1100, text):
        assert ask_by_zeromq(zmq_port, json.loads(sonde("client-key", clients_key).stdout)) == "ok"
        b.start()
        wait_for("a call", lambda: b.query("health_check", node="n0")["status"] == "ok", 20)
        wait_for("room", lambda: a.telemetry()["control"]["turned_away"] > 1000)
        assert a.telemetry()["control"]["wrong_key"] == 0
    assert "refuses our key" not in b.log() and "turns callers away" in a.log()


def test_half_sent_handshakes_hold_no_memory(fleet):
    daemon, = fleet.on_loopback(1)
    daemon.connect().close()
    before_mib = peak_memory_mib(daemon)
    with crowd(control_port(daemon), 30, half_a_handshake(8000000)):
        assert peak_memory_mib(daemon) < before_mib + 50


def test_a_message_of_endless_parts_is_cut_off(fleet):
    port, = free_ports(1)
    daemon, = fleet.on_loopback(1, "--zmq", f"127.0.0.1:{port}")
    daemon.connect().close()
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    with crowd(port, 1, greeting(b"NULL") + bytes([4, len(ready)]) + ready) as (caller,):
        heard = b""
        while b"ROUTER" not in heard:
            assert (more := caller.recv(4096))
            heard += more
        with pytest.raises(ConnectionError):
            caller.sendall((b"\x01\xff" + bytes(255)) * 200000)
    assert ask_by_zeromq(port) == "ok"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_the_socket_leaves_descriptors_to_root_and_to_the_daemons_files(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    daemon.prefix = ["prlimit", "--nofile=256:256"]
    daemon.start().connect().close()
    with ExitStack() as stack:
        with as_user(NOBODY):
            users = [stack.enter_context(Line(daemon)) for _ in range(300)]
        assert "limit of 256 open files" in users[-1].read()["error"]
        roots = [stack.enter_context(Line(daemon)) for _ in range(300)]
        assert roots[-1].read()["code"] == "busy"
        assert roots[0].ask("health_check")["status"] == "ok"
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= 256 - 15


def test_calls_to_many_members_leave_descriptors_too(fleet):
    own, other = free_ports(2)
    daemon = fleet.add("n0", "--nodes", f"n0=127.0.0.1:{own},m[1-200]=127.0.1.[1-200]:{other}")
    daemon.prefix = ["prlimit", "--nofile=256:256"]
    assert "short of descriptors" in json.dumps(daemon.start().query("fleet", timeout_ms=200))
    assert daemon.query("health_check")["status"] == "ok"
    if os.geteuid() == 0:
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= 256 - 15
