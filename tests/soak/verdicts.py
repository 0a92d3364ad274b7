# SPDX-License-Identifier: BSD-3-Clause
"""Holds every port's health, every diagnosis and every count of loss against what was injected."""

import collections
import json
import threading
from random import Random

from lab.programs import sonde
from soak.cluster import RAILS, WINDOW_S, raw_ns
from soak.crowding import Crowding
from soak.lessees import Connection

HEALTH_INTERVAL_S = 0.3
DIAGNOSIS_INTERVAL_S = 1
DEAD_AND_HEALTHY_MAX_NS = 5 * 10**9
# An exchange may count in the next window, and a reply may leave after a fault has begun.
SLIP_NS = 3 * 10**8
NETWORK_KINDS = ("dead", "lossy", "slow")


def rail_of(port):
    return int(port.removeprefix("udp:eth"))


def is_founded(fault, episode, asker=None):
    node, peer = fault["node"], fault["peer"]
    if fault["kind"] == "overloaded":
        return node in episode.busy
    if episode.resolver_silent and "the resolver does not answer" in fault["evidence"]:
        return True
    if fault["kind"] not in NETWORK_KINDS:
        if asker in (None, node):
            return node in episode.away or episode.control_failed()
        return episode.may_miss(asker, node)
    if fault["kind"] == "slow":
        return False
    if fault["scope"] == "fabric":
        return bool(episode.cuts)
    if fault["scope"] == "host":
        return all(episode.may_blame(node, rail) for rail in RAILS)
    if peer is None:
        return episode.may_blame(node, rail_of(fault["port"]))
    return bool(episode.parted(node, peer, rail_of(fault["port"])))


class Verdicts:
    def __init__(self, cluster, truth, findings):
        self.cluster, self.truth, self.findings = cluster, truth, findings
        self.over, self.answers = threading.Event(), collections.deque()
        self.crowding = Crowding(cluster.daemons)
        self.lost = collections.Counter()  # by episode
        self.journal_path = cluster.fleet.folder / "whole.journal"
        self.journal = self.journal_path.open("w")
        self.dates = {}  # raw time less logged_ns, by the second of the latter
        self.threads = [threading.Thread(target=self._ask, args=arguments, daemon=True) for arguments in [
            ("diagnose", cluster.daemons, DIAGNOSIS_INTERVAL_S, cluster.fleet.random.random()),
            *(("host", [daemon], HEALTH_INTERVAL_S, 0) for daemon in cluster.daemons)]]
        for thread in self.threads:
            thread.start()

    def _ask(self, query_type, daemons, interval_s, seed):
        random, connections = Random(seed), {daemon.name: Connection(daemon) for daemon in daemons}
        while not self.over.wait(interval_s):
            node, asked_ns = random.choice(daemons).name, raw_ns()
            reply = connections[node].ask(query_type)
            if reply is not None and reply["status"] == "success":
                self.answers.append((node, asked_ns, raw_ns(), reply))

    def _check_health(self, node, from_ns, until_ns, port):
        rail, state = rail_of(port["port"]), port["health"]
        self.findings.counts[f"ports seen {state}"] += 1
        dead_ns = self.truth.dead_for_ns((node, rail), from_ns, until_ns)
        self.findings.counts["ports seen after 5 s dead"] += dead_ns >= DEAD_AND_HEALTHY_MAX_NS
        if state == "healthy":
            self.findings.note_worst("s, longest dead and still healthy", dead_ns / 1e9)
            self.findings.require("verdicts", dead_ns < DEAD_AND_HEALTHY_MAX_NS, node, port,
                                  f"after {dead_ns / 1e9:.1f} s dead")
        elif state != "unknown":
            self.findings.require(
                "verdicts", any(episode.may_blame(node, rail) and from_ns <= episode.recovered_ns
                                for episode in self.truth.during(from_ns, until_ns, 10**12)),
                self._when(from_ns), "a sound port is blamed:", node, port)

    def _when(self, at_ns):
        return f"at {(at_ns - self.cluster.started_ns) / 1e9:.1f} s"

    def _check_faults(self, source, faults, from_ns, until_ns, asker=None):
        for fault in faults:
            self.findings.counts[f"findings of {source}: {fault['kind']}"] += 1
            if any(is_founded(fault, episode, asker) for episode in self.truth.during(from_ns, until_ns)):
                continue
            crowded = (fault["kind"] == "overloaded"
                       and self.crowding.starved(fault["node"], from_ns, until_ns))
            self.findings.counts["findings of an overload that the test machine caused"] += crowded
            self.findings.require("verdicts", crowded, self._when(from_ns), source, asker or "",
                                  *(fault[field] for field in ("kind", "summary", "evidence")))

    def check_answers(self):
        """Call it between episodes, when all that they injected is known."""
        while self.answers:
            node, from_ns, until_ns, reply = self.answers.popleft()
            for port in reply.get("host", {}).get("ports", ()):
                self._check_health(node, from_ns, until_ns, port)
            self.findings.counts["diagnoses"] += "faults" in reply
            self._check_faults("diagnose", reply.get("faults", ()), from_ns, until_ns,
                               reply.get("reference") or node)

    def _check_loss(self, edge):
        src = self.cluster.fleet.daemons[edge["src"]]
        from_ns, until_ns = src.clock.raw_ns(edge["start_ns"]), src.clock.raw_ns(edge["end_ns"])
        self.dates[edge["logged_ns"] // 10**9] = until_ns - edge["logged_ns"]
        lost, rail = edge["lost_forward"] + edge["lost_backward"], rail_of(edge["src_port"])
        self.findings.counts["loss counts checked"] += 1
        self.findings.counts["packets counted lost"] += lost
        self.findings.require("losses", max(edge["lost_forward"], edge["lost_backward"])
                              <= 3 * (edge["sent"] - edge["completed"]), "more lost than failed:", edge)
        if lost == 0:
            return
        causes = [episode for episode in self.truth.during(from_ns, until_ns + SLIP_NS, SLIP_NS)
                  if episode.may_lose(edge["src"], edge["dst"], rail)]
        self.findings.require("losses", causes, self._when(from_ns), "nothing was dropped there:", edge)
        if causes:
            self.lost[causes[-1]] += lost

    def pass_on(self, records):
        for record in records:
            if record["type"] == "edge":
                self._check_loss(record)
            if record["type"] in ("edge", "health", "core"):
                self.journal.write(json.dumps(record) + "\n")
            yield record

    def stop(self):
        self.over.set()
        self.crowding.over.set()
        for thread in self.threads:
            thread.join(30)
        self.check_answers()

    def _raw_ns(self, logged_ns):
        return logged_ns + self.dates[min(self.dates, key=lambda second: abs(second - logged_ns // 10**9))]

    def check_history(self, until_ns):
        """After all records. The daemons began to stop at until_ns."""
        for episode in self.truth.episodes:
            exact = episode.drops_counted and episode.drops_knowable
            self.findings.counts["drops that had to be counted exactly"] += episode.dropped * exact
            self.findings.require(
                "losses", self.lost[episode] == episode.dropped if exact
                else self.lost[episode] <= episode.dropped or not episode.drops_counted,
                self._when(episode.start_ns), self.lost[episode], "were counted of", episode.dropped)
        self.journal.close()
        for fault in json.loads(sonde("diagnose", "--json", self.journal_path, status=None).stdout)["faults"]:
            first_ns, last_ns = self._raw_ns(fault["first_ns"]), self._raw_ns(fault["last_ns"])
            if first_ns < until_ns - WINDOW_S * 10**9:
                self._check_faults("the journal", [fault], first_ns, last_ns)
