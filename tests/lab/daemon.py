# SPDX-License-Identifier: BSD-3-Clause
"""Real daemons with falsified clocks, and the truth to hold their figures against."""

import contextlib
import itertools
import json
import math
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from lab.journal_files import journal_text
from lab.programs import BUILD, skip_if_not_built, sonde, wait_for

# A port may lie unbound for long after it was chosen. So each of pytest's workers has its own share of
# those below the range that outgoing connections draw on, and hands them out in turn.
_OWN_PORTS = range(10000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")), 32000,
                   int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_ports = itertools.cycle(random.Random().sample(_OWN_PORTS, len(_OWN_PORTS)))


class Clock(NamedTuple):
    """What --simulate-clock makes of CLOCK_MONOTONIC_RAW."""

    offset_ns: int = 0
    ppm: float = 0

    def local_ns(self, raw_ns):
        return raw_ns * (1 + Fraction(self.ppm) / 10**6) + self.offset_ns

    def raw_ns(self, local_ns):
        return (local_ns - self.offset_ns) / (1 + Fraction(self.ppm) / 10**6)


def true_offset_ns(near, far, near_ns):
    """The clock of `far` minus that of `near`, when the latter reads near_ns."""
    return far.clock.local_ns(near.clock.raw_ns(near_ns)) - near_ns


def rms(errors):
    return math.sqrt(sum(float(error) ** 2 for error in errors) / len(errors))


def _is_free(port):
    with socket.socket() as trial, contextlib.suppress(OSError):
        trial.bind(("127.0.0.1", port))
        return True
    return False


def free_ports(count):
    """TCP ports on loopback."""
    return list(itertools.islice(filter(_is_free, _ports), count))


class Daemon:
    def __init__(self, name, folder, arguments, clock, prefix):
        self.name, self.dir, self.clock = name, folder / name, clock
        self.arguments, self.prefix = list(arguments), list(prefix)
        self.log_path = folder / f"{name}.log"
        self.process = None

    def start(self):
        command = [*self.prefix, BUILD / "sonded", "--name", self.name, "--dir", self.dir]
        if self.clock != Clock():
            command.append(f"--simulate-clock={self.clock.offset_ns}ns,{self.clock.ppm}")
        skip_if_not_built(*self.arguments)
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen([str(word) for word in command + self.arguments],
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def _of_threads(self, file):
        """Each thread's id and text. Some, such as those that look up names, may end meanwhile."""
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                yield int(task.name), (task / file).read_text()

    def thread(self, name):
        """The id of the first thread with this name."""
        return next(thread for thread, text in self._of_threads("comm") if text == name + "\n")

    def cpu_s(self):
        """What all its threads have used so far."""
        return sum(int(text.split()[0]) for _, text in self._of_threads("schedstat")) / 1e9

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(30)

        def connected():
            assert self.process.poll() is None, self.log()
            return client.connect_ex(str(self.dir / "sonde.sock")) == 0

        wait_for(f"socket of {self.name}", connected, interval=0.01)
        return client

    def query(self, query_type, **fields):
        with self.connect() as client:
            client.sendall(json.dumps({"type": query_type, **fields}).encode() + b"\n")
            return json.loads(client.makefile().readline())

    def sonde(self, command, *words, **options):
        return sonde(command, "--dir", self.dir, *words, **options)

    def telemetry(self):
        return self.query("get_telemetry")["telemetry"]

    def wait_state(self, state="in_sync", timeout=30, **fields):
        """Returns the first `now` reply that has this state and these fields."""
        def reached():
            now = self.query("now")
            return all(now[key] == value for key, value in {"state": state, **fields}.items()) and now

        return wait_for(f"state {state} {fields} on {self.name}", reached, timeout)

    def records(self, record_type, **fields):
        """Those in the journal's files that have this type and these fields."""
        lines = journal_text(self.dir).splitlines()
        return [record for record in map(json.loads, lines) if record["type"] == record_type
                and all(record.get(key) == value for key, value in fields.items())]

    def wait_records(self, record_type, count=1, timeout=30, **fields):
        def enough():
            assert self.process.poll() is None, self.log()
            found = self.records(record_type, **fields)
            return len(found) >= count and found

        return wait_for(f"{count} {record_type} records {fields} on {self.name}", enough, timeout)


class Fleet:
    """A context manager that owns a folder, a key and daemons. Names are n0, n1 and so on."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sonde-"))
        self.folder.chmod(0o755)
        self.key = self.folder / "key"
        self.daemons = {}
        self.seed = int(os.environ.get("SONDE_SEED", 1))
        self.random = random.Random(self.seed)
        sonde("keygen", self.key)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self.daemons.values():
            if daemon.process is not None:
                daemon.kill()
        shutil.rmtree(self.folder)

    def add(self, name, *arguments, host=None, clock=None):
        """A daemon that has yet to start. Its clock is falsified at random unless one is given."""
        clock = clock or Clock(self.random.randrange(-10**10, 10**10),
                               round(self.random.uniform(-30, 30), 3))
        self.daemons[name] = Daemon(name, self.folder, ["--key-file", self.key, *arguments], clock,
                                    host.prefix if host else [])
        return self.daemons[name]

    def _add_all(self, places, hosts, arguments, start):
        nodes = ",".join(f"n{index}={place}" for index, place in enumerate(places))
        daemons = [self.add(f"n{index}", "--nodes", nodes, *arguments, host=host)
                   for index, host in enumerate(hosts)]
        return [daemon.start() if start else daemon for daemon in daemons]

    def on_hosts(self, hosts, *arguments, start=True):
        """One on each host, with control traffic at the host's first address."""
        return self._add_all([host.address for host in hosts], hosts, arguments, start)

    def on_loopback(self, count, *arguments, start=True):
        """Without --port in the arguments they probe over udp:lo."""
        places = [f"127.0.0.1:{port}" for port in free_ports(count)]
        return self._add_all(places, [None] * count, arguments, start)

    def on_memif(self, *arguments, start=True):
        daemons = self.on_loopback(2, *arguments, start=False)
        for daemon, role in zip(daemons, ("server", "client")):
            daemon.arguments += [
                "--port", f"dpdk:net_memif0,role={role},socket={self.folder}/memif,socket-abstract=no"]
        return [daemon.start() if start else daemon for daemon in daemons]

    def error_ns(self, record):
        """The error of an edge or clock record's offset. Fails if its interval misses the truth."""
        if record["type"] == "edge":
            truth = true_offset_ns(self.daemons[record["src"]], self.daemons[record["dst"]],
                                   record["t_ns"])
        else:
            truth = -true_offset_ns(self.daemons[record["node"]], self.daemons[record["reference"]],
                                    record["t_ns"])
        assert record["offset_lo_ns"] <= truth <= record["offset_hi_ns"], (float(truth), record)
        return float(record["offset_ns"] - truth)

    def cluster_ns(self, timescale, raw_ns):
        """True cluster time by a `timescale` record."""
        elapsed = self.daemons[timescale["reference"]].clock.local_ns(raw_ns) - timescale[
            "origin_local_ns"]
        return timescale["origin_cluster_ns"] + elapsed * (1 + Fraction(timescale["rate_ppb"]) / 10**9)
