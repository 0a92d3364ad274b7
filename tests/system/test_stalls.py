# SPDX-License-Identifier: BSD-3-Clause
"""A reader, a file or a supervisor that stalls stops neither the daemon's work nor its end."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from lab.daemon import free_ports
from lab.programs import BUILD, wait_for


def start_into_full_pipe(daemon):
    """Returns the end to read."""
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    daemon.log_path.touch()
    daemon.process = subprocess.Popen(
        [BUILD / "sonded", "--name", daemon.name, "--dir", daemon.dir, *map(str, daemon.arguments)],
        stderr=writer)
    assert daemon.query("health_check")["status"] == "ok"
    assert os.get_blocking(writer)
    os.close(writer)
    return open(reader)


def test_a_full_log_pipe_stops_neither_queries_nor_sigterm(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    with start_into_full_pipe(daemon):
        daemon.wait_state()
        daemon.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as the daemon's libraries do")
@pytest.mark.parametrize("count, end", [(500, signal.SIGABRT), (500, signal.SIGILL), (3000, signal.SIGTERM)])
def test_every_line_is_written_or_counted(fleet, count, end):
    daemon, = fleet.on_loopback(1, start=False)
    with start_into_full_pipe(daemon) as log:
        daemon.wait_state()
        with open(f"/proc/{daemon.process.pid}/fd/2", "w") as library:
            library.writelines(f"line {index} {'x' * 1000}\n" for index in range(count))
        daemon.signal(end)
        text = log.read()
    dropped = sum(map(int, re.findall(r"(\d+) lines of the log were dropped", text)))
    kept = len(re.findall("^line ", text, re.MULTILINE))
    # The daemon's own first lines may be among those dropped.
    assert count <= kept + dropped <= count + 5 and f"line {count - 1} " in text
    assert (dropped > 0) == (count == 3000)
    assert daemon.process.wait(30) == (0 if end == signal.SIGTERM else -end)


def test_a_config_file_that_hangs_stops_no_query_later_reload_or_sigterm(fleet):
    own, other = free_ports(2)
    config = fleet.folder / "config.json"
    config.write_text(json.dumps({"nodes": f"n0=127.0.0.1:{own}"}))
    daemon = fleet.add("n0", "--config", config).start()
    daemon.connect().close()
    config.unlink()
    os.mkfifo(config)
    daemon.signal(signal.SIGHUP)
    wait_for("a warning", lambda: "reading the config file hangs" in daemon.log(), 10)
    assert daemon.query("health_check")["status"] == "ok"
    config.unlink()
    config.write_text(json.dumps({"nodes": f"n0=127.0.0.1:{own},n1=127.0.0.1:{other}",
                                  "socket_group": "is-not-looked-up"}))
    daemon.signal(signal.SIGHUP)
    wait_for("the reload", lambda: "reloaded the member list: 2 nodes" in daemon.log())
    daemon.stop()


def test_sigterm_ends_a_start_that_hangs(fleet):
    os.mkfifo(config := fleet.folder / "config.json")
    daemon = fleet.add("n0", "--config", config).start()
    with open(config, "w"):
        daemon.stop()


def test_a_supervisor_that_reads_nothing_stops_nothing(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    path = str(fleet.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        supervisor.bind(path)
        sent = True
        while sent:
            sent = False
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as filler, suppress(BlockingIOError):
                while filler.sendto(b"x", socket.MSG_DONTWAIT, path):
                    sent = True
        daemon.prefix = ["env", f"NOTIFY_SOCKET={path}", "WATCHDOG_USEC=400000"]
        daemon.start().wait_state()
        assert "sonde-notify\n" in [task.read_text() for task in
                                    Path(f"/proc/{daemon.process.pid}/task").glob("*/comm")]
        daemon.stop()
