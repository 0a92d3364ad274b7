# SPDX-License-Identifier: BSD-3-Clause
"""Clients that compete on every node for its four NICs and its one token, and note what they held."""

import collections
import json
import socket
import threading
from random import Random
from typing import NamedTuple

from soak.cluster import raw_ns

CLIENTS_PER_NODE = 3
NICS_PER_LEASE = 2  # so one client always has to wait
PAUSE_MAX_S = 0.6


class Holding(NamedTuple):
    """From after the grant arrived until before the release left."""

    from_ns: int
    until_ns: int
    lease: str
    owner: str
    dies_with: int  # the daemon's process id, or 0 if the lease was promised to outlive it


class Connection:
    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX)
        self.path, self.pid = str(daemon.dir / "sonde.sock"), None

    def ask(self, query_type, **fields):
        """The reply, or None if the daemon is or has been dead."""
        try:
            if self.pid is None:
                self.socket.connect(self.path)
                self.pid = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
            self.socket.sendall(json.dumps({"type": query_type, **fields}).encode() + b"\n")
            return json.loads(self.socket.makefile().readline())
        except (OSError, json.JSONDecodeError):
            self.socket.close()
            self.socket, self.pid = socket.socket(socket.AF_UNIX), None
            return None


class Client(threading.Thread):
    def __init__(self, lessees, daemon, owner, seed):
        super().__init__(daemon=True)
        self.lessees, self.node, self.owner = lessees, daemon.name, owner
        self.random, self.connection = Random(seed), Connection(daemon)
        self.counts = collections.Counter()
        self.finished = False

    def _pause(self):
        return self.lessees.over.wait(self.random.uniform(0, PAUSE_MAX_S))

    def _insist(self, query_type, **fields):
        while (reply := self.connection.ask(query_type, **fields)) is None and not self._pause():
            pass
        return reply

    def _hold(self, kind, grant, resources):
        from_ns, pid = raw_ns(), self.connection.pid
        self.counts[f"{kind}s granted"] += 1
        self.counts[f"{kind}s that a disk did not store"] += not grant["stored"]
        self._pause()
        listed = self._insist("leases", lease=grant["lease"])
        if listed is not None and grant["stored"]:
            self.lessees.findings.require("leases", listed.get("leases"), self.node, "lost", grant["lease"])
            self.counts[f"{kind}s held across a restart"] += self.connection.pid != pid
        self._pause()
        for resource in resources:
            self.lessees.holdings[self.node, resource].append(
                Holding(from_ns, raw_ns(), grant["lease"], self.owner, 0 if grant["stored"] else pid))

    def _lease_nics(self):
        grant = self.connection.ask("allocate", owner=self.owner, gpus=[0], channels=NICS_PER_LEASE)
        if grant is not None and grant.get("code") in ("no_capacity", "not_stored"):
            self.counts[f"allocations refused: {grant['code']}"] += 1
        elif grant is not None:
            if grant["stored"]:
                self.lessees.stored_ns[self.node] = raw_ns()
            self._hold("allocation", grant, [nic["pci"] for nic in grant["nics"]])

    def _take_token(self):
        grant = self.connection.ask("acquire", owner=self.owner, operation="expert_ffn", wait_ms=200)
        if grant is not None and grant["granted"]:
            self._hold("token", grant, ["token"])

    def run(self):
        while not self.lessees.over.is_set():
            for take in (self._lease_nics, self._take_token):
                take()
                # By owner, for the daemon may have died between a grant and its reply.
                self._insist("release", owner=self.owner)
        self.finished = True


class Lessees:
    def __init__(self, cluster, findings):
        self.cluster, self.findings = cluster, findings
        self.holdings = collections.defaultdict(list)  # by node and resource
        self.stored_ns = collections.defaultdict(int)  # by node, its latest stored grant
        self.over = threading.Event()
        self.clients = [Client(self, daemon, f"{daemon.name}-{number}", cluster.fleet.random.random())
                        for daemon in cluster.daemons for number in range(CLIENTS_PER_NODE)]
        for client in self.clients:
            client.start()

    def stop_and_check(self):
        self.over.set()
        for client in self.clients:
            client.join(30)
            self.findings.counts.update(client.counts)
            self.findings.require("leases", client.finished, client.owner, "got a bad reply, or none")
        owners = {}
        for resource, holdings in self.holdings.items():
            free_ns, before = 0, None
            for held in sorted(holdings):
                until_ns = min(held.until_ns, self.cluster.killed_ns.get(held.dies_with, held.until_ns))
                self.findings.require("leases", held.from_ns >= free_ns, resource, before, "and", held)
                self.findings.require("leases", owners.setdefault(held.lease, held.owner) == held.owner,
                                      "the id of", held, "was used before")
                if until_ns > free_ns:
                    free_ns, before = until_ns, held
