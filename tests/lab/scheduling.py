# SPDX-License-Identifier: BSD-3-Clause
"""Hosts, loads and clients for trying the daemon's answers to schedulers."""

import json
import threading
import time

from lab.programs import ROOT, wait_for

A3_HOST = ROOT / "tests/fixtures/a3-highgpu.nccl.xml"
TWO_SOCKET_HOST = ROOT / "tests/fixtures/two-socket.hwloc.xml"


def channels_by_nic(reply):
    return {nic["nic"]: nic["channels"] for nic in reply["nics"]}


def wait_action(daemon, action, **fields):
    def advised():
        reply = daemon.query("throttle", **fields)
        return reply["action"] == action and reply

    return wait_for(f"advice {action}", advised, interval=0.01)


class Line:
    """One connection to a daemon, on which asking and reading are apart."""

    def __init__(self, daemon):
        self.socket = daemon.connect()
        self.replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.replies.close()
        self.socket.close()

    def send(self, query_type, **fields):
        self.socket.sendall(json.dumps({"type": query_type, **fields}).encode() + b"\n")

    def read(self):
        return json.loads(self.replies.readline())

    def ask(self, query_type, **fields):
        self.send(query_type, **fields)
        return self.read()


class CounterFile:
    """A context manager that keeps a count of bytes rising at `utilization` of 8 Gb/s."""

    def __init__(self, path, interval=0.001):
        self.path, self.interval, self.utilization = path, interval, 0
        self.option = ["--resource", f"{path.name}={path},8"]
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._count)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _count(self):
        total, before_ns = 0, time.monotonic_ns()
        draft = self.path.with_suffix(".new")
        while not self._done.wait(self.interval):
            now_ns = time.monotonic_ns()
            total += round(self.utilization * (now_ns - before_ns))
            before_ns = now_ns
            draft.write_text(f"{total}\n")
            draft.replace(self.path)
