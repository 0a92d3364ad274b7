# SPDX-License-Identifier: BSD-3-Clause
"""The query socket, with clients that are careless or slow."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from lab.programs import BUILD, sonde, wait_for


@pytest.fixture
def daemon(fleet):
    started, = fleet.on_loopback(1)
    started.wait_state()
    return started


def converse(daemon, text):
    with daemon.connect() as client:
        client.sendall(text)
        client.shutdown(socket.SHUT_WR)
        return [json.loads(line) for line in client.makefile()]


def test_replies_come_in_order_with_ids_and_ignored_fields(daemon):
    replies = converse(daemon, b'{"type": "journal", "id": 1}\r\n\r\n'
                               b'{"type": "health_check", "id": "x", "colour": 1}\n{"type": "now"}')
    assert [reply["status"] for reply in replies] == ["success", "ok", "success"]
    assert [reply.get("id") for reply in replies] == [1, "x", None]
    assert replies[1]["ignored_fields"] == ["colour"]
    now = replies[2]
    assert now["earliest_ns"] <= now["cluster_ns"] <= now["latest_ns"]
    assert now["time"].endswith(f".{now['cluster_ns'] % 10**9:09}Z")


def test_a_bad_request_gets_an_error_and_the_connection_lives(daemon):
    lines = {
        b"{not json": "bad_json",
        b"\xff\xfe": "bad_json",
        b"[1]": "bad_request",
        b'{"type": "shutdown"}': "unknown_type",
        b'{"type": "now", "node": "nobody"}': "unknown_node",
        b'{"type": "journal", "since_ns": "x"}': "bad_request",
        b"[" * 5000: "too_large",
        b"x" * 100000: "too_large",
    }
    *errors, last = converse(daemon, b"\n".join([*lines, b'{"type": "health_check"}']))
    assert [error["code"] for error in errors] == list(lines.values())
    assert last["status"] == "ok"


def test_a_client_that_never_reads_or_never_finishes_holds_up_nobody(daemon):
    with daemon.connect() as deaf, daemon.connect() as mute:
        mute.sendall(b'{"type": "he')
        deaf.setblocking(False)
        with pytest.raises(BlockingIOError):
            for _ in range(10000):
                deaf.send(b'{"type": "get_telemetry"}\n' * 1000)
        assert daemon.query("health_check")["status"] == "ok"
        mute.sendall(b'alth_check"}\n')
        assert json.loads(mute.makefile().readline())["status"] == "ok"


def test_commands_say_where_no_daemon_is(tmp_path):
    for command in ("status", "now", "journal"):
        assert f"no daemon is running in {tmp_path}" in sonde(command, "--dir", tmp_path,
                                                              status=1).stderr


def test_commands_print_tables_or_the_reply(daemon):
    assert "in_sync, reference n0" in daemon.sonde("now").stdout
    assert "udp:lo" in daemon.sonde("status").stdout
    assert json.loads(daemon.sonde("wait", "--json").stdout)["state"] == "in_sync"
    assert json.loads(daemon.sonde("query", '{"type": "members"}').stdout)["members"] == ["n0"]
    daemon.sonde("query", '{"type": "nonsense"}', status=2)
    assert "--since" in daemon.sonde("journal", "--since", "01/02/2026", status=2).stderr


def test_a_command_that_is_stopped_and_continued_still_gets_its_reply(tmp_path):
    def state():
        return Path(f"/proc/{command.pid}/stat").read_text().split()[2]

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "sonde.sock"))
        server.listen()
        server.settimeout(30)
        with subprocess.Popen([BUILD / "sonde", "status", "--json", "--dir", tmp_path],
                              stdout=subprocess.PIPE) as command, server.accept()[0] as line:
            line.recv(1000)
            wait_for("its read", lambda: state() == "S")
            command.send_signal(signal.SIGSTOP)
            wait_for("its stop", lambda: state() == "T")
            command.send_signal(signal.SIGCONT)
            wait_for("its next step", lambda: state() in "SZ")
            line.sendall(b'{"status":"success"}\n')
            assert json.load(command.stdout) == {"status": "success"}


def test_a_complaint_cannot_drive_the_terminal(tmp_path):
    complaint = sonde("status", "--dir", tmp_path / "é\x1b[2J\x9b2J", status=1).stderr
    assert "é?[2J??2J" in complaint


def test_the_command_follows_a_subscription_until_the_daemon_stops(daemon):
    subscribe = json.dumps({"type": "subscribe", "types": ["lease"]})
    with subprocess.Popen(["timeout", "30", BUILD / "sonde", "query", "--dir", daemon.dir, subscribe],
                          stdout=subprocess.PIPE) as command:
        assert json.loads(command.stdout.readline()) == {"status": "success"}
        daemon.query("acquire", operation="expert_ffn", detach=True, owner="job")
        assert json.loads(command.stdout.readline())["event"] == "granted"
        daemon.query("release", owner="job")
        assert json.loads(command.stdout.readline())["event"] == "released"
        daemon.stop()
        assert command.wait() == 1
    daemon.start().wait_state()
    daemon.sonde("query", '{"type": "subscribe", "types": ["nonsense"]}', status=2)


def test_the_known_types_leave_out_those_that_only_daemons_may_ask(daemon):
    assert daemon.query("transfer")["code"] == daemon.query("measure")["code"] == "forbidden"
    types = daemon.query("nonsense")["types"]
    assert "now" in types and not {"transfer", "measure"} & set(types)
