# SPDX-License-Identifier: BSD-3-Clause
"""What other users of a host cannot do to a daemon, and where its keys never appear."""

import fcntl
import json
import os
import resource
import select
import shutil
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from lab.daemon import free_ports
from lab.programs import sonde, wait_for
from lab.scheduling import Line
from lab.users import NOBODY, as_user

ANOTHER = NOBODY - 1

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@contextmanager
def lines(daemon, uid, count):
    """Connections that the daemon takes for this user's."""
    daemon.connect().close()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        with as_user(uid):
            made = [stack.enter_context(Line(daemon)) for _ in range(count)]
        yield made


def refusal(daemon):
    assert daemon.start().process.wait(30) != 0
    return daemon.log()


@pytest.fixture
def daemon(fleet):
    return fleet.on_loopback(1, "--tokens", 300)[0]


@needs_root
def test_one_user_cannot_take_every_connection_or_subscription(daemon):
    with lines(daemon, NOBODY, 1025) as greedy, lines(daemon, ANOTHER, 1) as (other,):
        assert "1024 of one user" in greedy[-1].read()["error"]
        codes = [line.ask("subscribe", types=["lease"]).get("code") for line in greedy[:65]]
        assert codes == [None] * 64 + ["busy"]
        assert other.ask("subscribe", types=["lease"])["status"] == "success"


@needs_root
def test_users_take_turns_however_many_connections_they_have(daemon):
    with lines(daemon, NOBODY, 200) as greedy, lines(daemon, ANOTHER, 1) as (other,):
        other.ask("health_check")
        daemon.signal(signal.SIGSTOP)
        for line in [*greedy, other]:
            line.send("acquire", operation="expert_ffn")
        daemon.signal(signal.SIGCONT)
        assert other.read()["granted"]
        assert ANOTHER in [lease["uid"] for lease in daemon.query("leases")["leases"][:5]]


@needs_root
def test_queries_that_wait_hold_a_bounded_share_of_memory(fleet):
    daemon, = fleet.on_loopback(1)
    assert daemon.query("acquire", operation="expert_ffn", detach=True)["granted"]
    with lines(daemon, NOBODY, 20) as greedy, lines(daemon, ANOTHER, 1) as (other,):
        for line in greedy:
            line.send("acquire", operation="expert_ffn", wait_ms=60000, id="x" * 60000)
        sockets = {line.socket: line for line in greedy}
        wait_for("refusals", lambda: len(select.select(sockets, [], [], 0)[0]) == 3)
        for ready in select.select(sockets, [], [], 0)[0]:
            assert sockets[ready].read()["code"] == "busy"
        assert other.ask("health_check", id="x" * 60000)["status"] == "ok"
    with lines(daemon, NOBODY, 1) as (again,):
        wait_for("the share", lambda: again.ask("now", id="x" * 60000)["status"] == "success")


@needs_root
def test_what_a_user_leaves_unread_is_bounded(daemon):
    owner = "\1" * 255
    with Line(daemon) as line:
        for _ in range(300):
            assert line.ask("acquire", operation="expert_ffn", detach=True, owner=owner)["granted"]
    with lines(daemon, NOBODY, 64) as deaf:
        hang_ups = select.poll()
        for line in deaf:
            line.ask("subscribe", types=["lease"])
            hang_ups.register(line.socket, select.POLLHUP)
        # Half a MiB for each subscriber every time: under its own limit, but over the user's.
        for _ in range(5):
            daemon.query("renew", owner=owner)
        assert 0 < len(hang_ups.poll(0)) < 64


def test_what_zeromq_clients_leave_unread_is_bounded(fleet):
    zmq = pytest.importorskip("zmq")
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    fleet.on_loopback(1, "--zmq", address)
    long = {"type": "health_check", "id": "x" * 60000}
    with zmq.Context() as context, context.socket(zmq.DEALER) as deaf, \
            context.socket(zmq.REQ) as other:
        def ask(request):
            other.send_json(request)
            return other.recv_json()

        for client in (deaf, other):
            client.rcvhwm, client.linger, client.rcvtimeo = 1, 0, 30000
            client.connect(address)
        for _ in range(600):
            deaf.send_json(long)
        wait_for("a refusal", lambda: ask(long).get("code") == "busy")
        assert ask({"type": "health_check"})["status"] == "ok"
        deaf.close()
        wait_for("a long reply", lambda: ask(long)["status"] == "ok")


@needs_root
def test_no_user_can_lock_the_daemon_out_of_its_folder(daemon):
    daemon.connect().close()
    daemon.stop()
    with ExitStack() as stack:
        with as_user(NOBODY):
            for path in [daemon.dir, *daemon.dir.iterdir()]:
                if os.access(path, os.R_OK, effective_ids=True):
                    stack.callback(os.close, fd := os.open(path, os.O_RDONLY))
                    fcntl.flock(fd, fcntl.LOCK_EX)
        assert daemon.start().query("health_check")["status"] == "ok"


def test_a_folder_in_which_others_can_write_is_refused(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    daemon.dir.mkdir()
    daemon.dir.chmod(0o1777)
    assert "chmod o-w" in refusal(daemon)
    if os.geteuid() == 0:
        daemon.dir.chmod(0o755)
        shutil.chown(daemon.dir, NOBODY)
        assert "--user" in refusal(daemon)
    assert not list(daemon.dir.iterdir())


@needs_root
def test_root_makes_both_folders_for_the_user_that_it_becomes(fleet):
    daemon, = fleet.on_loopback(1, "--user", "nobody", "--duration", "20ms", start=False)
    daemon.arguments += ["--run-dir", daemon.dir / "run"]
    assert daemon.start().process.wait(30) == 0, daemon.log()
    assert {path.stat().st_uid for path in [daemon.dir, *daemon.dir.rglob("*")]} == {NOBODY}


@needs_root
def test_only_root_may_share_a_key_with_a_group(fleet):
    fleet.key.chmod(0o640)
    sonde("client-key", fleet.key)
    shutil.chown(fleet.key, NOBODY)
    assert "chmod 600" in sonde("client-key", fleet.key, status=2).stderr


def test_keys_stay_out_of_logs_replies_files_and_core_dumps(fleet):
    clients_key = fleet.folder / "clients.key"
    sonde("keygen", clients_key)
    daemon, peer = fleet.on_loopback(2, "--window", "250ms", start=False)
    daemon.prefix = ["env", "-C", fleet.folder, "prlimit", "--core=1000000:"]
    daemon.arguments += ["--zmq", f"127.0.0.1:{free_ports(1)[0]}", "--zmq-key-file", clients_key,
                         "--metrics-file", daemon.dir / "sonde.prom"]
    peer.start()
    daemon.start().wait_state()
    wait_for("metrics", (daemon.dir / "sonde.prom").exists)
    seen = [json.dumps(daemon.query(name)) for name in daemon.query("?")["types"]
            if name not in ("check", "survey", "matrix_start")]
    seen += [daemon.log(), Path(f"/proc/{daemon.process.pid}/cmdline").read_text()]
    daemon.signal(signal.SIGXCPU)
    assert os.waitid(os.P_PID, daemon.process.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
    seen += [path.read_text("latin-1") for path in daemon.dir.iterdir() if path.is_file()]
    peer.arguments += ["--key-file", fleet.key.read_text()]
    peer.kill()
    seen.append(refusal(peer))

    for key in (fleet.key, clients_key):
        digits = key.read_text().split()[1]
        for secret in (digits, bytes.fromhex(digits).decode("latin-1"),
                       *json.loads(sonde("client-key", key).stdout).values()):
            assert not any(secret[:16] in text for text in seen)
