# SPDX-License-Identifier: BSD-3-Clause
"""Leases, tokens and advice through a daemon's Unix socket."""

import json
import os
import select
import signal

import pytest

from lab.libsonde import readings
from lab.programs import wait_for
from lab.scheduling import A3_HOST, CounterFile, Line, wait_action
from lab.users import NOBODY, as_user


@pytest.fixture
def daemon(fleet):
    return fleet.on_loopback(1, "--topology", A3_HOST)[0]


def lease_ids(daemon, **fields):
    return [lease["lease"] for lease in daemon.query("leases", **fields)["leases"]]


def test_a_prolog_a_task_and_an_epilog_share_one_lease(daemon):
    daemon.connect().close()
    prolog = ["--owner", "job 7", "--gpus", "0,1", "--channels", 2, "--ttl", "2h"]
    lease = json.loads(daemon.sonde("alloc", *prolog, "--json").stdout)["lease"]
    assert f"lease {lease}, for 7200s" in daemon.sonde("alloc", *prolog).stdout
    task = daemon.sonde("alloc", "--owner", "job 7", "--env").stdout.splitlines()
    assert "export NCCL_SOCKET_IFNAME='=eth1'" in task and f"export SONDE_LEASE='{lease}'" in task
    assert "eth1*4" in daemon.sonde("alloc", "--list").stdout
    assert daemon.sonde("alloc", "--renew", "--lease", lease).stdout == f"renewed {lease}\n"
    assert daemon.sonde("alloc", "--release", "--owner", "job 7").stdout == f"released {lease}\n"
    assert lease_ids(daemon) == []


def test_subscribers_hear_of_leases_until_they_expire_and_of_records(fleet):
    daemon, _ = fleet.on_loopback(2, "--topology", A3_HOST, "--window", "250ms")
    with Line(daemon) as leases, Line(daemon) as records:
        assert leases.ask("subscribe", types=["lease"])["status"] == "success"
        assert records.ask("subscribe", types=["clock"])["status"] == "success"
        lease = daemon.query("allocate", ttl_ms=50)["lease"]
        assert [(news["lease"], news["event"]) for news in (leases.read(), leases.read())] == [
            (lease, "granted"), (lease, "expired")]
        daemon.wait_records("clock", t_ns=records.read()["t_ns"])


@pytest.mark.skipif(os.geteuid() != 0, reason="posing as two users needs root")
def test_a_user_cannot_release_anothers_lease_but_root_can(daemon):
    def ask_as(uid, query_type, **fields):
        with as_user(uid):
            return daemon.query(query_type, **fields)

    lease = ask_as(NOBODY, "allocate")["lease"]
    assert ask_as(NOBODY - 1, "release", lease=lease)["code"] == "forbidden"
    assert ask_as(NOBODY, "renew", lease=lease)["renewed"] == [lease]
    assert daemon.query("release", lease=lease)["released"] == [lease]


def test_a_token_passes_down_the_queue_on_release_disconnect_and_expiry(daemon):
    lines = [Line(daemon) for _ in range(5)]
    held = lines[0].ask("acquire", operation="expert_ffn")
    for line, ttl_ms in zip(lines[1:], (60000, 50, 60000, 60000)):
        # Both are read at once, so the first reply shows that the second is queued.
        line.socket.sendall(b'{"type": "health_check"}\n' + json.dumps(
            {"type": "acquire", "operation": "large_matmul", "wait_ms": 60000, "ttl_ms": ttl_ms}
        ).encode() + b"\n")
        line.read()
    assert daemon.query("acquire", operation="layer_norm") == {
        "status": "success", "granted": True, "heavy": False}
    assert daemon.query("acquire", operation="expert_ffn", wait_ms=20)["granted"] is False
    assert select.select([line.socket for line in lines], [], [], 0)[0] == []

    lines[0].ask("release", lease=held["lease"])
    assert lines[1].read()["granted"]
    lines[1].close()
    assert lines[2].read()["granted"]
    assert [lines[3].read()["lease"]] == lease_ids(daemon)

    daemon.stop()
    assert b'"granted":true' not in lines[4].replies.read()


def test_a_detached_token_outlives_its_connection(daemon):
    lease = daemon.query("acquire", operation="expert_ffn", detach=True)["lease"]
    assert daemon.query("acquire", operation="expert_ffn", wait_ms=100)["granted"] is False
    daemon.query("release", lease=lease)
    assert daemon.query("acquire", operation="expert_ffn")["granted"]


def test_advice_follows_a_counter_file_by_every_route(fleet):
    levels = ["--reduce-batch-above", 0.2, "--delay-launch-above", 0.5, "--fallback-cpu-above", 1]
    with CounterFile(fleet.folder / "disk") as disk:
        daemon, = fleet.on_loopback(1, *disk.option, *levels)
        with Line(daemon) as changes:
            changes.ask("subscribe", types=["throttle"])
            for disk.utilization, action in [(0.35, "REDUCE_BATCH"), (0.75, "DELAY_LAUNCH"),
                                             (2, "FALLBACK_CPU")]:
                assert wait_action(daemon, action)["resource"] == "disk"
                wait_for("news of it", lambda: changes.read()["action"] == action, interval=0)
        work = {"packet_id": "p", "operation": "expert_ffn", "device_target": "auto"}
        wait_for("work on the CPU", lambda: daemon.query("work_packet", data=work)["result"] == {
            "packet_id": "p", "device_used": "cpu", "heavy": True, "action": "FALLBACK_CPU",
            "delay_ms": 0, "waits_for_token": False})
        wait_for("the level in shared memory", lambda: readings(daemon.dir)[0].action == 3)
        wait_for("a table", lambda: "FALLBACK_CPU" in daemon.sonde("throttle", "--all").stdout)
    disk.path.unlink()
    wait_for("unknown load", lambda: daemon.query("throttle")["utilization"] is None)
    assert "cannot be read" in daemon.sonde("throttle", "--resource", "disk").stdout
    assert daemon.query("get_bandwidth_stats")["bandwidth_stats"]["action"] == "NONE"


def test_fleet_puts_the_best_host_first_and_a_silent_one_last(fleet):
    first, second, third = fleet.on_loopback(3, "--topology", A3_HOST)
    first.query("allocate", gpus=[0], channels=5)

    def ranking(**fields):
        hosts = second.query("fleet", **fields)["hosts"]
        return [(host["node"], host["free_channels"]) for host in hosts]

    wait_for("every host", lambda: ranking() == [("n1", 32), ("n2", 32), ("n0", 27)] and all(
        host["health"] == "healthy" for host in second.query("fleet")["hosts"]))
    assert ranking(nodes="n[0,2]", timeout_ms=20000) == [("n2", 32), ("n0", 27)]
    assert second.query("fleet", nodes=["n9"])["code"] == "unknown_node"
    third.signal(signal.SIGSTOP)
    wait_for("its silence",
             lambda: ranking(timeout_ms=200) == [("n1", 32), ("n0", 27), ("n2", None)])


def test_bad_requests_name_their_field_and_the_connection_lives_on(daemon):
    with Line(daemon) as line:
        for query_type, field, value in [
                ("allocate", "channels", 10**9), ("allocate", "gpus", [[{}]]),
                ("allocate", "gpus", []), ("allocate", "reach", 3),
                ("allocate", "owner", "x" * 999), ("allocate", "ttl_ms", -1),
                ("acquire", "operation", None), ("release", "lease", 7),
                ("work_packet", "data", "x"), ("subscribe", "types", [1]),
                ("fleet", "nodes", {}), ("throttle", "resource", 1)]:
            reply = line.ask(query_type, **{field: value})
            assert reply["code"] == "bad_request" and field in reply["error"], reply
        assert line.ask("shutdown")["code"] == "unknown_type"
        assert line.ask("leases")["leases"] == []


@pytest.mark.parametrize("words, complaint", [
    (["--resource", "disk=/x"], "NAME=FILE,GBPS"),
    (["--resource", "a=/x,1", "--resource", "a=/y,1"], "given twice"),
    (["--reduce-batch-above", 0.99], "must not fall"),
    (["--topology", "/nonexistent.xml"], "cannot open the topology")])
def test_bad_options_stop_the_daemon_with_the_cause(fleet, words, complaint):
    daemon, = fleet.on_loopback(1, *words)
    assert daemon.process.wait(30) == 2 and complaint in daemon.log()
