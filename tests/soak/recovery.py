# SPDX-License-Identifier: BSD-3-Clause
"""When the fleet has fully recovered. In one pass over the daemons, each of them must:

- answer, hold the right keys, and hear all its neighbours;
- be in sync, on the same timescale as the others, with an interval as narrow as a sound fleet's;
- have a live offset on every edge of the graph, from probes sent after the fault;
- have journaled, after the fault, a good clock record and a good window of each of those edges;
- have given a libsonde reader that time, and stored a lease, after the fault;
- have its ports up and healthy. That has a limit of its own, since verdicts remember a fault on purpose.
  A port that is held as flapping is cleared, as an operator would after the repair.
"""

import collections
import time

from soak.cluster import WINDOW_S, raw_ns
from soak.journals import latest_good_ns
from soak.blame import rail_of

WIDTH_MAX_NS = 100_000


def probed_edges(telemetry):
    return {(edge["src_port"], edge["dst"]): edge for edge in telemetry["edges"] if edge["role"] == "probes"}


class Recovery:
    def __init__(self, cluster, readers, lessees, verdicts):
        self.cluster, self.readers, self.lessees, self.verdicts = cluster, readers, lessees, verdicts
        self.telemetry = {}
        self.graph = {}  # whom each node probes, once the fleet has first been sound

    def _needs(self, daemon, since_ns, timescale_id, with_ports):
        telemetry = self.telemetry[daemon.name]
        local_ns, now = daemon.clock.local_ns(since_ns), telemetry["time"]
        assert telemetry["window_ns"] == WINDOW_S * 10**9
        yield "the keys", telemetry["keys"] == self.cluster.keys.held
        yield "its peers", telemetry["peers"] and all(peer["state"] == "heard" for peer in telemetry["peers"])
        yield "sync", now["state"] == "in_sync" and telemetry["leader"] == now["reference"]
        yield "the common timescale", now["timescale_id"] == timescale_id
        yield "a narrow interval", now["latest_ns"] - now["earliest_ns"] <= WIDTH_MAX_NS
        edges = probed_edges(telemetry)
        yield "its edges", set(edges) == self.graph.get(daemon.name, set(edges))
        for dst, edge in edges.items():
            yield f"an offset to {dst}", edge["status"] == "ok" and edge["t_ns"] > local_ns
        reading = self.readers.latest(daemon)
        yield "a reading", (reading and reading.before_ns > since_ns and reading.state == "in_sync"
                            and reading.timescale_id == timescale_id)
        yield "a stored lease", self.lessees.stored_ns[daemon.name] > since_ns
        yield "a working journal", telemetry["journal"]["error"] is None
        journaled = latest_good_ns(daemon)
        for subject in (daemon.name, *edges):
            yield f"a record of {subject}", subject in journaled and journaled[subject] > local_ns
        if with_ports:
            for port in telemetry["ports"]:
                if port["flapping"]:
                    self.verdicts.clear_port(daemon, port)
            yield "healthy ports", {(port["state"], port["health"]) for port in telemetry["ports"]} == {
                ("up", "healthy")}

    def _first_lack(self, daemons, since_ns, with_ports):
        for daemon in daemons:
            self.telemetry[daemon.name] = daemon.telemetry()
            timescale_id = self.telemetry[daemons[0].name]["time"]["timescale_id"]
            for need, met in self._needs(daemon, since_ns, timescale_id, with_ports):
                if not met:
                    # Asking it first spares the others while it lags.
                    daemons.insert(0, daemons.pop(daemons.index(daemon)))
                    return f"{daemon.name} lacked {need}"
        return None

    def wait(self, since_ns, patience_s, with_ports):
        """Returns the seconds until the end of the first good pass, and what was last lacking."""
        daemons, last_lack = list(self.cluster.daemons), "nothing lacked"
        deadline_ns = since_ns + patience_s * 10**9
        while (lack := self._first_lack(daemons, since_ns, with_ports)) and raw_ns() < deadline_ns:
            last_lack = lack
            time.sleep(0.1)
        self.graph = self.graph or {name: set(probed_edges(each)) for name, each in self.telemetry.items()}
        return (raw_ns() - since_ns) / 1e9, last_lack

    def peers_by_port(self):
        peers = collections.defaultdict(set)
        for src, edges in self.graph.items():
            for port, dst in edges:
                peers[src, rail_of(port)].add(dst)
                peers[dst, rail_of(port)].add(src)
        return peers

    def reference(self):
        return self.cluster.fleet.daemons.get(self.telemetry["n0"]["leader"], self.cluster.daemons[0])
