# SPDX-License-Identifier: BSD-3-Clause
"""Holds every port's health, diagnosis, incident and count of loss against what was injected."""

import collections
import json
import statistics
import threading
from random import Random

from lab.programs import sonde
from soak.blame import Blame, rail_of
from soak.cluster import WINDOW_S, raw_ns
from soak.crowding import Crowding
from soak.lessees import Connection

HEALTH_INTERVAL_S = 0.3
DIAGNOSIS_INTERVAL_S = 1
DEAD_AND_HEALTHY_MAX_NS = 5 * 10**9
# An exchange may count in the next window, and a reply may leave after a fault has begun.
SLIP_NS = 3 * 10**8
# The manual's 8 s for a gross fault, the 5 s that make it an incident, and a round.
NAMED_WITHIN_NS = 14 * 10**9


class Verdicts:
    def __init__(self, cluster, truth, findings):
        self.cluster, self.truth, self.findings = cluster, truth, findings
        self.over, self.answers = threading.Event(), collections.deque()
        self.crowding = Crowding(cluster.daemons)
        self.blame = Blame(cluster.fabric, truth)
        self.named = collections.defaultdict(list)  # by source, kind and place: from and until when
        self.lost, self.unconfirmed = collections.Counter(), collections.Counter()  # by episode
        self.journal_path = cluster.fleet.folder / "whole.journal"
        self.journal = self.journal_path.open("w")
        self.incidents = {}  # the reply at the end, after all changes of reference
        self.dates = collections.defaultdict(list)  # raw time less logged_ns, by the second of the latter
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
        elif state != "unknown" and port["reason"].startswith("flapping:"):
            self._check_hold(node, from_ns, until_ns, port)
        elif state != "unknown":
            self.findings.require(
                "verdicts", any(episode.may_blame(node, rail) and from_ns <= episode.recovered_ns
                                for episode in self.truth.during(from_ns, until_ns, 10**12)),
                self._when(from_ns), "a sound port is blamed:", node, port)

    def _check_hold(self, node, from_ns, until_ns, port):
        self.findings.counts["ports seen held"] += 1
        self.findings.require("holds", self.truth.may_hold((node, rail_of(port["port"])), from_ns, until_ns),
                              self._when(from_ns), "it has not dropped so often:", node, port)

    def clear_port(self, daemon, port):
        self._check_hold(daemon.name, raw_ns(), raw_ns(), port)
        reply = daemon.query("clear", ports=[port["port"]])
        self.findings.require("holds", reply.get("cleared"), daemon.name, reply)
        self.findings.counts["holds of ports cleared"] += 1
        self.truth.cleared_ns[daemon.name, rail_of(port["port"])].append(raw_ns())

    def clear_links(self):
        daemon = self.cluster.daemons[-1]
        for fault in daemon.query("faults").get("faults", ()):
            if (fault["kind"], fault["scope"]) == ("flapping", "link"):
                self._check_faults("diagnose", [fault], raw_ns(), raw_ns())
                if daemon.query("clear_fault", fault=fault["id"])["status"] == "success":
                    self.findings.counts["holds of links cleared"] += 1
                    self.truth.cleared_ns[self.blame.place(fault)].append(raw_ns())

    def _when(self, at_ns):
        return f"at {(at_ns - self.cluster.started_ns) / 1e9:.1f} s"

    def _require_founded(self, source, fault, from_ns, until_ns, asker=None):
        if self.blame.is_founded(fault, from_ns, until_ns, asker):
            return
        crowded = fault["kind"] == "overloaded" and self.crowding.starved(fault["node"], from_ns, until_ns)
        self.findings.counts["findings of an overload that the test machine caused"] += crowded
        check = "incidents" if source == "incidents" else "verdicts"
        self.findings.require(
            "holds" if fault["kind"] == "flapping" else check, crowded, self._when(from_ns), source,
            asker or "", *(fault[field] for field in ("kind", "summary", "evidence", "alternatives")))

    def _note(self, source, fault, from_ns, until_ns):
        self.findings.counts[f"findings of {source}: {fault['kind']}"] += 1
        self.findings.counts[f"findings of {source} at a {fault['scope']}"] += 1
        self.named[source, fault["kind"], self.blame.place(fault)].append((from_ns, until_ns))

    def _check_faults(self, source, faults, from_ns, until_ns, asker=None):
        for fault in faults:
            self._note(source, fault, from_ns, until_ns)
            self._require_founded(source, fault, from_ns, until_ns, asker)

    def _check_incidents(self):
        """Both ends of each, so that one which is never closed fails too."""
        self.findings.require("incidents", self.incidents.get("partial") is False,
                              "the list is not whole:", self.incidents.get("notes", self.incidents))
        for fault in self.incidents.get("faults", ()):
            spans_ns = [(self._raw_ns(each["first_ns"]), self._raw_ns(each["last_ns"]))
                        for each in fault["episodes"]]
            was_held = fault["kind"] == "flapping" and any(
                self.blame.is_founded(fault, *span_ns) for span_ns in spans_ns)
            for span_ns in spans_ns:
                self._note("incidents", fault, *span_ns)
                # What has been held is listed with its drops, the first ones too.
                is_drop = was_held and fault["scope"] in ("link", "port") and any(
                    episode.most_drops(self.blame.place(fault)) for episode in self.truth.during(*span_ns))
                if is_drop:
                    self.named["incidents", "dead", self.blame.place(fault)].append(span_ns)
                for at_ns in span_ns:
                    around_ns = at_ns - SLIP_NS, at_ns + SLIP_NS
                    if not (is_drop and self.blame.is_founded({**fault, "kind": "dead"}, *around_ns)):
                        self._require_founded("incidents", fault, *around_ns)

    def _check_misses(self, episode, source, check):
        for kind, place, began_ns, ended_ns in episode.due:
            # Large probes are too rare for a deadline.
            if kind == "mtu" or ended_ns - began_ns < NAMED_WITHIN_NS:
                continue
            delays_ns = [from_ns - began_ns for from_ns, until_ns in self.named[source, kind, place]
                         if began_ns <= until_ns and from_ns <= episode.recovered_ns]
            tally = "with others" if episode.hides(place) else "alone"
            self.findings.counts[f"lasting faults {tally}, {'in' if delays_ns else 'not in'} {source}"] += 1
            self.findings.require(check, delays_ns or episode.hides(place), self._when(began_ns), source,
                                  "missed a fault:", kind)
            if delays_ns:
                self.findings.note_worst(f"s, slowest naming of a fault {tally} in {source}",
                                         float(min(delays_ns)) / 1e9)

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
        self.dates[edge["logged_ns"] // 10**9].append(until_ns - edge["logged_ns"])
        lost, rail = edge["lost_forward"] + edge["lost_backward"], rail_of(edge["src_port"])
        self.findings.counts["loss counts checked"] += 1
        self.findings.counts["packets counted lost"] += lost
        self.findings.require("losses", max(edge["lost_forward"], edge["lost_backward"])
                              <= 3 * (edge["sent"] - edge["completed"]), "more lost than failed:", edge)
        if lost == 0 and "unconfirmed" not in edge:
            return
        causes = self.truth.causes_of_loss(edge["src"], edge["dst"], rail, from_ns - SLIP_NS,
                                           until_ns + SLIP_NS)
        self.findings.require("losses", causes or lost == 0, self._when(from_ns),
                              "nothing was dropped there:", edge)
        if causes:
            self.lost[causes[-1]] += lost
            self.unconfirmed[causes[-1]] += edge.get("unconfirmed", 0)

    def pass_on(self, records):
        for record in records:
            if record["type"] == "edge":
                self._check_loss(record)
            if record["type"] in ("edge", "health", "core", "route"):
                self.journal.write(json.dumps(record) + "\n")
            yield record

    def stop(self):
        self.over.set()
        self.crowding.over.set()
        for thread in self.threads:
            thread.join(30)
        self.incidents = self.cluster.daemons[-1].query("incidents")
        self.check_answers()

    def _raw_ns(self, logged_ns):
        """By most of that second's records, since a node that is not yet in sync logs its own time."""
        nearest = min(self.dates, key=lambda second: abs(second - logged_ns // 10**9))
        return logged_ns + statistics.median_low(self.dates[nearest])

    def check_history(self, until_ns):
        """After all records. The daemons began to stop at until_ns."""
        self._check_incidents()
        for episode in self.truth.episodes:
            self._check_misses(episode, "diagnose", "verdicts")
            self._check_misses(episode, "incidents", "incidents")
            exact = episode.drops_counted and episode.drops_knowable and not self.unconfirmed[episode]
            self.findings.counts["drops that had to be counted exactly"] += episode.dropped * exact
            self.findings.require(
                "losses", episode.fits_losses(self.lost[episode], self.unconfirmed[episode]),
                self._when(episode.start_ns), self.lost[episode], "were counted of", episode.dropped)
        self.journal.close()
        for fault in json.loads(sonde("diagnose", "--json", self.journal_path, status=None).stdout)["faults"]:
            first_ns, last_ns = self._raw_ns(fault["first_ns"]), self._raw_ns(fault["last_ns"])
            if first_ns < until_ns - WINDOW_S * 10**9:
                self._check_faults("the journal", [fault], first_ns, last_ns)
