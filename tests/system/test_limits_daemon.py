# SPDX-License-Identifier: BSD-3-Clause
"""A daemon in little memory names the limit that a query or its stored leases go past."""

import json

import pytest

from lab.daemon import free_ports
from lab.memory_cap import CAP, needs_cap
from lab.scheduling import A3_HOST, Line

DAY_MS = 86400_000

pytestmark = needs_cap


@pytest.fixture
def daemon(fleet):
    daemon, = fleet.on_loopback(1, "--topology", A3_HOST, start=False)
    daemon.prefix = CAP
    return daemon.start()


def test_a_field_past_its_limit(daemon):
    for query_type, fields, limit in [
            ("fleet", {"nodes": "n[1-999999999999]"}, 65536),
            ("matrix_start", {"nodes": "n[1-999999999999]"}, 65536),
            ("matrix_start", {"exchanges": 10**9}, 10000),
            ("matrix_start", {"cadence_ns": 10**9 + 1}, 10**9),
            ("matrix_start", {"timeout_ms": DAY_MS + 1}, DAY_MS),
            ("survey", {"watch_ms": 60001}, 60000),
            ("allocate", {"channels": 10**9}, 256),
            ("allocate", {"max_per_nic": 65537}, 65536),
            ("allocate", {"owner": "x" * 256}, 255),
            ("allocate", {"ttl_ms": 365 * DAY_MS + 1}, 365 * DAY_MS),
            ("acquire", {"operation": "expert_ffn", "ttl_ms": 3600_001}, 3600_000),
            ("acquire", {"operation": "expert_ffn", "wait_ms": DAY_MS + 1}, DAY_MS),
            ("subscribe", {"types": ["edge"] * 65}, 64),
            ("journal", {"types": ["edge"] * 17}, 16)]:
        reply = daemon.query(query_type, **fields)
        assert reply["code"] == "bad_request" and f" {limit}" in reply["error"], reply


def test_a_query_too_long_or_too_deep(daemon):
    with Line(daemon) as line:
        for _ in range(300):
            line.socket.sendall(b"[" * (1 << 20))
        line.socket.sendall(b"\n")
        reply = line.read()
        assert reply["code"] == "too_large" and "65536" in reply["error"]
        line.socket.sendall(b"[" * 60000 + b"\n")
        assert "2048 deep" in line.read()["error"]
        assert line.ask("health_check")["status"] == "ok"


def test_a_zeromq_client_past_its_limits(fleet):
    zmq = pytest.importorskip("zmq")
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    daemon, = fleet.on_loopback(1, "--zmq", address, start=False)
    daemon.prefix = CAP
    assert daemon.start().query("acquire", operation="expert_ffn", detach=True, ttl_ms=3600_000)["granted"]
    with zmq.Context() as context, context.socket(zmq.DEALER) as client:
        def send(*envelope, **query):
            client.send_multipart([*envelope, json.dumps(query).encode()])

        client.linger, client.rcvtimeo, client.sndtimeo = 0, 30000, 30000
        client.connect(address)
        send(*[b"x"] * 9, type="health_check")
        send(b"x" * 256, type="health_check")
        for _ in range(4097):
            send(type="acquire", operation="expert_ffn", wait_ms=DAY_MS)
        assert "4096 requests wait" in client.recv_json()["error"]

        with client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hangups:
            client.send(b" " * ((256 << 10) + 1))
            assert hangups.poll(30000)
    assert daemon.query("health_check")["status"] == "ok"


def copy_its_lease(daemon, count):
    """Stops the daemon, and leaves it this many leases for its next start."""
    lease = daemon.query("allocate", gpus=[0], channels=1)["lease"]
    daemon.stop()
    path = daemon.dir / "leases.jsonl"
    record = json.loads(path.read_text())
    assert record["lease"] == lease
    path.write_text("".join(json.dumps({**record, "lease": f"{n:016x}"}) + "\n" for n in range(count)))


def test_one_allocation_too_many(daemon):
    copy_its_lease(daemon, 4096)
    reply = daemon.start().query("allocate", gpus=[0], channels=1)
    assert reply["code"] == "too_many_leases" and "4096" in reply["error"], reply


def test_too_many_stored_leases(daemon):
    copy_its_lease(daemon, 4097)
    assert daemon.start().process.wait(60) == 2 and "over 4096 leases" in daemon.log()


def test_too_large_a_file_of_leases(daemon):
    copy_its_lease(daemon, 1)
    with (daemon.dir / "leases.jsonl").open("ab") as sparse:
        sparse.truncate(1 << 40)
    assert daemon.start().process.wait(60) == 2 and "over 256 MiB" in daemon.log()
