# SPDX-License-Identifier: BSD-3-Clause
"""soak SECONDS FOLDER: episodes of faults, each followed by a recovery. test_soak.py starts it."""

import contextlib
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from lab.daemon import Fleet
from lab.network import Network
from lab.programs import wait_for
from soak import faults
from soak.cluster import WINDOW_S, Cluster, mount_tmpfs, raw_ns
from soak.findings import Findings
from soak.footprint import Footprints
from soak.intervals import Intervals, Readers
from soak.journals import Journals
from soak.lessees import Lessees
from soak.recovery import Recovery
from soak.truth import Episode, Truth
from soak.verdicts import Verdicts

RECOVERY_MAX_S = 3 * WINDOW_S
# The manual's 14 s after slight loss, and a second for a pass over the daemons.
PORT_RECOVERY_MAX_S = 15
PATIENCE_S = 60
EPISODE_S = 15  # as a rule, with its recovery
# Under the 3.5 s that start a failover, over them, and over the holdover.
LENGTHS_S = ((0, 3), (3, 7), (7, 12))
# Long enough that a fault must be named.
LASTING_S = (15, 18)
# How a daemon's telemetry shows that a fault has reached it.
MARKS = {
    "journal records lost to a full disk": lambda seen: seen["journal"]["failed"],
    "junk probes dropped": lambda seen: sum(seen["ports"][0]["drops"][why] for why in
                                            ("too_short", "not_a_probe", "bad_mac")),
    "junk connections refused": lambda seen: seen["control"]["wrong_key"],
    "replayed probes dropped": lambda seen: seen["ports"][0]["drops"]["duplicate"],
}
# A run without one of these has proved less than it seems to.
MUST_HAVE_SEEN = (*MARKS, "failovers", "edge records with an interval", "clock records with an interval",
                  "libsonde readings: in_sync", "libsonde readings: holdover", "allocations granted",
                  "allocations refused: no_capacity", "tokens granted", "footprints compared",
                  "ports seen after 5 s dead", "drops that had to be counted exactly",
                  "findings of diagnose: overloaded", "findings of the journal: dead",
                  "findings of incidents at a port")
# Even the shortest run has these: a failover, a whole change of key, and faults of every part.
OPENING = ([faults.full_disk, faults.junk, faults.replay, faults.forget, faults.starve, faults.change_key,
            faults.silent_resolver],
           [faults.full_disk, faults.kill, faults.change_key],
           [faults.link_flap, faults.partition, faults.sigstop, faults.change_key],
           [faults.dead_link, faults.loss, faults.blackhole, faults.short_outages])
DECK = (*faults.FAULTS, faults.dead_link, faults.change_key)


def episodes(random):
    """Yields faults that come together, their seconds, and each one's chance to hit the reference."""
    yield from ((hand, 6, 1) for hand in OPENING)
    while True:
        deck = random.sample(DECK, len(DECK))
        while deck:
            hand = {deck.pop() for _ in range(min(random.choice((1, 1, 2, 3, 4)), len(deck)))}
            lasts = hand & {*faults.OF_THE_FABRIC, faults.flapping_port, faults.blackhole, faults.kill}
            lengths_s = LASTING_S if lasts and random.random() < 0.6 else random.choice(LENGTHS_S)
            yield sorted(hand, key=faults.FAULTS.index), random.uniform(*lengths_s), random.choice((0, 0.8))


class Soak:
    def __init__(self, cluster, findings):
        self.cluster, self.findings, self.random = cluster, findings, cluster.fleet.random
        self.readers, self.lessees = Readers(cluster), Lessees(cluster, findings)
        self.journals, self.intervals = Journals(cluster, findings), Intervals(cluster.fleet, findings)
        self.footprints = Footprints(cluster, findings)
        self.truth = Truth()
        self.verdicts = Verdicts(cluster, self.truth, findings)
        self.recovery = Recovery(cluster, self.readers, self.lessees, self.verdicts)
        self.marks = {}
        self.started = time.monotonic()

    def _inflict(self, hand, length_s, reference_chance):
        """The faults begin one by one and end together. Returns what they were."""
        reference, told = self.cluster.daemons.index(self.recovery.reference()), []
        episode = Episode(self.recovery.peers_by_port())
        self.truth.episodes.append(episode)
        with contextlib.ExitStack() as stack:
            for fault in hand:
                nodes, is_aimed = faults.victims(fault, episode), self.random.random() < reference_chance
                node = reference if is_aimed and reference in nodes else self.random.choice(nodes)
                words = stack.enter_context(fault(self.cluster, episode, node, self.random))
                told.append(f"{fault.__name__} {words}")
                self.findings.counts[f"faults: {fault.__name__}"] += 1
                self.findings.counts["faults at the reference"] += node == reference
                time.sleep(length_s if fault is hand[-1] else self.random.uniform(0, 1))
        episode.end_ns = raw_ns()
        episode.dropped = sum(dropper.count() - before for dropper, before in episode.counts_before.items())
        self.findings.counts["hosts forgotten"] += episode.forgotten
        return f"{', '.join(told)} for {length_s:.1f} s under n{reference}"

    def _recover(self, what, limits_s):
        since_ns, taken_s = raw_ns(), []
        for with_ports, most_s in enumerate(limits_s):
            took_s, lack = self.recovery.wait(since_ns, PATIENCE_S, with_ports)
            self.findings.require("recovery", took_s <= most_s, what, f"took {took_s:.1f} s; last, {lack}")
            taken_s.append(took_s)
        at_s = (raw_ns() - self.cluster.started_ns) / 1e9
        print(f"{at_s:6.0f} s  {what}: recovered in {taken_s[0]:.1f} s, with its ports in {took_s:.1f} s")
        for episode in self.truth.episodes[-1:]:
            episode.recovered_ns = raw_ns()
        self.verdicts.clear_links()
        self.verdicts.check_answers()
        self.footprints.take(self.recovery.reference())
        self.intervals.check_records(self.verdicts.pass_on(self.journals.read_rotated()))
        for daemon in self.cluster.daemons:
            for name, read in MARKS.items():
                self.marks[name, daemon.process.pid] = read(self.recovery.telemetry[daemon.name])
        return taken_s

    def run(self, length_s):
        wait_for("the map", self.cluster.is_mapped, PATIENCE_S, interval=0.5)
        self._recover("the start", (PATIENCE_S, PATIENCE_S))
        for count, (hand, *rest) in enumerate(episodes(self.random), 1):
            service_s, took_s = self._recover(self._inflict(hand, *rest),
                                              (RECOVERY_MAX_S, PORT_RECOVERY_MAX_S))
            self.findings.note_worst("s, slowest recovery of a port's health", took_s)
            for fault in hand:
                self.findings.note_worst(f"s, slowest recovery: {fault.__name__}", service_s)
            is_over = count >= len(OPENING) and time.monotonic() + EPISODE_S > self.started + length_s
            if is_over or took_s >= PATIENCE_S:
                return

    def _check_gathering(self):
        """It must own up to the full disks, and lack nothing else but what has rotated away."""
        gathered = self.cluster.daemons[0].sonde("journal", "--types", "gap", status=None)
        gaps = [record for record in map(json.loads, gathered.stdout.splitlines()) if record["type"] == "gap"]
        self.findings.counts["gaps reported by sonde journal"] += len(gaps)
        self.findings.require("journals", gathered.returncode == bool(gaps), gathered.stderr)
        for gap in gaps:
            self.findings.require("journals", gap["cause"] == "removed" or (
                gap["cause"] == "not_written" and gap["node"] in self.cluster.filled), gap)

    def finish(self):
        self.lessees.stop_and_check()
        self.footprints.check()
        self.verdicts.stop()
        self._check_gathering()
        self.readers.stop()
        stopped_ns = raw_ns()
        for daemon in self.cluster.daemons:
            daemon.signal(signal.SIGTERM)
        for daemon in self.cluster.daemons:
            self.findings.require("exits", daemon.process.wait(30) == 0, daemon.name, daemon.log()[-2000:])
        self.intervals.check_records(self.verdicts.pass_on(self.journals.read_rest()))
        self.verdicts.check_history(stopped_ns)
        self.intervals.check_joins()
        for daemon in self.cluster.daemons:
            self.intervals.check_readings(daemon.name, self.readers.all(daemon.name))
        for (name, _), count in self.marks.items():
            self.findings.counts[name] += count
        for name in MUST_HAVE_SEEN:
            self.findings.require("coverage", self.findings.counts[name], "no", name)
        # Any one kill may fall between two leases.
        if self.findings.counts["faults: kill"] >= 8:
            self.findings.require("coverage", self.findings.counts["allocations held across a restart"],
                                  "no allocation was held across a restart")


def main(length_s, folder):
    assert os.getpid() == 1, "start this through pytest, which gives it namespaces of its own"
    tempfile.tempdir = folder
    mount_tmpfs("/run/netns", "1m")
    findings, passed = Findings(), False
    with Network() as network, Fleet() as fleet, contextlib.ExitStack() as stack:
        print(f"\nSONDE_SEED={fleet.seed} SONDE_SOAK_S={length_s}")
        cluster = Cluster(network, fleet, stack)
        try:
            soak = Soak(cluster, findings)
            soak.run(length_s)
            soak.finish()
            passed = not any(findings.failures.values())
        finally:
            print(findings)
            if not passed:
                shutil.copytree(fleet.folder, Path(folder, "fleet"),
                                ignore=shutil.ignore_patterns("sonde.sock", "ballast"))
            cluster.unmount()
    Path(folder, "failures.json").write_text(json.dumps(findings.failures))


main(int(sys.argv[1]), sys.argv[2])
