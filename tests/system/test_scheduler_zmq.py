# SPDX-License-Identifier: BSD-3-Clause
"""Queries over ZeroMQ, from REQ and DEALER clients."""

import json

import pytest

from lab.daemon import free_ports
from lab.programs import sonde, wait_for

zmq = pytest.importorskip("zmq")


@pytest.fixture
def service(fleet):
    """Starts a daemon with these options. Gives it, and a way to open a client with given keys."""
    context = zmq.Context()
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    clients = []

    def connect(kind=zmq.REQ, **keys):
        client = context.socket(kind)
        client.rcvtimeo = 30000
        for name, key in keys.items():
            setattr(client, name, key.encode())
        clients.append((client, client.get_monitor_socket()))
        client.connect(address)
        return clients[-1]

    yield lambda *words: (fleet.on_loopback(1, "--zmq", address, *words)[0], connect)
    context.destroy(linger=0)


def ask(client, query_type, **fields):
    client.send_json({"type": query_type, **fields})
    return client.recv_json()


def test_a_waiter_blocks_nobody_and_a_token_ends_by_expiry(service):
    daemon, connect = service()
    holder, waiter, other = (connect()[0] for _ in range(3))
    lease = ask(holder, "acquire", operation="expert_ffn")["lease"]
    holder.close()
    waiter.send_json({"type": "acquire", "operation": "expert_ffn", "wait_ms": 60000, "id": 4})
    assert ask(other, "throttle", colour="red")["ignored_fields"] == ["colour"]
    assert not waiter.poll(100)
    ask(other, "renew", lease=lease, ttl_ms=30)
    granted = waiter.recv_json()
    assert granted["granted"] and granted["id"] == 4

    other.send_json({"type": "acquire", "operation": "expert_ffn", "wait_ms": 60000})
    assert ask(waiter, "health_check")["status"] == "ok"
    daemon.stop()


def test_bad_messages_get_errors_and_local_leases_are_out_of_reach(service):
    daemon, connect = service()
    client, _ = connect()
    for message, code in [(b"", "bad_json"), (b"\xff{", "bad_json"), (b" " * 100000, "too_large"),
                          (b'{"type": "shutdown"}', "unknown_type"),
                          (b'{"type": "subscribe"}', "bad_request")]:
        client.send(message)
        assert client.recv_json()["code"] == code
    lease = daemon.query("acquire", operation="expert_ffn", detach=True)["lease"]
    assert ask(client, "release", lease=lease)["code"] == "forbidden"


def test_a_dealer_subscribes_and_its_place_is_free_once_it_has_gone(service):
    daemon, connect = service()
    dealers = [connect(zmq.DEALER)[0] for _ in range(65)]
    first, last = dealers[0], dealers[-1]
    assert ask(first, "subscribe", types=["throttle"])["status"] == "success"
    assert ask(first, "subscribe", types=["lease"], id=1)["id"] == 1
    for dealer in dealers[1:-1]:
        wait_for("a place", lambda: ask(dealer, "subscribe", fleet=True)["status"] == "success")
    assert ask(last, "subscribe", fleet=True)["code"] == "busy"
    dealers[1].close(linger=0)
    wait_for("a free place", lambda: ask(last, "subscribe", fleet=True)["status"] == "success")
    assert last.recv_json().items() >= {"type": "health", "node": "n0", "initial": True}.items()

    wait_for("a heartbeat", lambda: first.recv_json() == {"type": "heartbeat"}, interval=0)
    daemon.query("acquire", operation="expert_ffn", detach=True)
    news = wait_for("news", lambda: (got := first.recv_json())["type"] != "heartbeat" and got, interval=0)
    assert news["event"] == "granted"
    last.send_multipart([b"proxy", b"", b'{"type": "subscribe"}'])
    refusal = wait_for("a refusal", lambda: len(got := last.recv_multipart()) == 3 and got[-1], interval=0)
    assert "no proxy" in json.loads(refusal)["error"]


def test_with_a_key_only_its_holders_get_in(service, fleet):
    key = fleet.folder / "clients.key"
    sonde("keygen", key)
    _, connect = service("--zmq-key-file", key)
    keys = json.loads(sonde("client-key", key).stdout)
    assert ask(connect(**keys)[0], "health_check")["status"] == "ok"

    stranger = {**json.loads(sonde("client-key", fleet.key).stdout),
                "curve_serverkey": keys["curve_serverkey"]}
    for wrong in (stranger, {}):
        client, monitor = connect(**wrong)
        client.send_json({"type": "health_check"})
        wait_for("a hang-up", lambda: monitor.poll(0) and int.from_bytes(
            monitor.recv_multipart()[0][:2], "little") == zmq.EVENT_DISCONNECTED, interval=0.005)
        assert not client.poll(0)


def test_beyond_loopback_it_needs_a_key_that_is_not_the_clusters(fleet, network):
    host = network.host()
    for name, words, complaint in [
            ("a", ["--zmq", "*:5555"], "beyond loopback"),
            ("b", ["--zmq", "*:5555", "--zmq-key-file", fleet.key], "the cluster's secret"),
            ("c", ["--zmq", "127.0.0.1"], "ADDRESS:PORT")]:
        daemon = fleet.add(name, "--nodes", f"{name}=127.0.0.1", *words, host=host).start()
        assert daemon.process.wait(30) == 2 and complaint in daemon.log()


def tokens(daemon):
    return daemon.query("get_bandwidth_stats")["bandwidth_stats"]["tokens"]


@pytest.mark.parametrize("kind", [zmq.REQ, zmq.DEALER])
def test_waiters_that_have_gone_get_no_token(service, kind):
    daemon, connect = service()
    holder, patient = connect()[0], connect()[0]
    lease = ask(holder, "acquire", operation="expert_ffn")["lease"]
    # They go before, while and after the daemon reads their requests, and reuse each other's descriptors.
    for number in range(30):
        waiter = connect(kind)[0]
        waiter.send_json({"type": "acquire", "operation": "expert_ffn", "wait_ms": 60000})
        waiter.poll(number)
        waiter.close(linger=1000)
    patient.send_json({"type": "acquire", "operation": "expert_ffn", "wait_ms": 5000})
    assert not patient.poll(100)
    ask(holder, "release", lease=lease)
    assert patient.recv_json()["granted"]
    assert tokens(daemon) == {"total": 1, "held": 1, "waiting": 0}


def test_a_waiter_leaves_the_queue_when_its_connection_closes(service):
    daemon, connect = service()
    daemon.query("acquire", operation="expert_ffn", detach=True)
    waiters = [connect(zmq.DEALER)[0] for _ in range(2)]
    for waiter in 2 * waiters:
        waiter.send_json({"type": "acquire", "operation": "expert_ffn", "wait_ms": 60000})
    wait_for("four waiters", lambda: tokens(daemon)["waiting"] == 4)
    waiters[0].close()
    wait_for("two waiters", lambda: tokens(daemon)["waiting"] == 2)
