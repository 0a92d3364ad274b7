# SPDX-License-Identifier: BSD-3-Clause
"""Holds every interval against the true clocks: in records, at joins and from libsonde."""

import subprocess

from lab.daemon import true_offset_ns
from lab.libsonde import PRINT_READINGS, Reading

READING_INTERVAL_US = 50_000


class Readers:
    """One libsonde client for each node, whose handle outlives the daemon's restarts."""

    def __init__(self, cluster):
        self.paths, self.processes = {}, []
        for daemon in cluster.daemons:
            daemon.query("health_check")
            self.paths[daemon.name] = daemon.log_path.with_suffix(".readings")
            with self.paths[daemon.name].open("w") as output:
                self.processes.append(subprocess.Popen(
                    [PRINT_READINGS, daemon.dir, str(1 << 40), str(READING_INTERVAL_US)], stdout=output))

    def latest(self, daemon):
        with self.paths[daemon.name].open() as file:
            file.seek(max(self.paths[daemon.name].stat().st_size - 400, 0))
            lines = file.read().split("\n")
        return Reading.parse(lines[-2]) if len(lines) > 2 else None

    def stop(self):
        for process in self.processes:
            assert process.poll() is None, "a libsonde reader has died"
            process.kill()
            process.wait()

    def all(self, name):
        return map(Reading.parse, self.paths[name].read_text().split("\n")[:-1])


class Intervals:
    def __init__(self, fleet, findings):
        self.fleet, self.findings = fleet, findings
        self.timescales = {}

    def _check_offset(self, record, truth_ns, ppm, base_ppm):
        kind, truth_ppb = record["type"], (ppm - base_ppm) * 1e3 / (1 + base_ppm / 1e6)
        self.findings.counts[f"{kind} records with an interval"] += 1
        self.findings.note_worst(f"ns, worst error of {kind} records",
                                 float(abs(record["offset_ns"] - truth_ns)))
        self.findings.require("intervals", record["offset_lo_ns"] <= truth_ns <= record["offset_hi_ns"],
                              "the offset is", float(truth_ns), "but", record)
        self.findings.require("intervals", record["drift_lo_ppb"] <= truth_ppb <= record["drift_hi_ppb"],
                              "the drift is", truth_ppb, "but", record)

    def check_records(self, records):
        daemons = self.fleet.daemons
        for record in records:
            if record["type"] == "timescale":
                self.timescales[record["timescale_id"]] = record
            elif record.get("offset_ns") is None:
                # No clock steps here, and no stamp lies.
                alarm = record.get("status") in ("clock_step", "contradiction")
                self.findings.require("intervals", not alarm, "false alarm:", record)
            elif record["type"] == "edge":
                src, dst = daemons[record["src"]], daemons[record["dst"]]
                self._check_offset(record, true_offset_ns(src, dst, record["t_ns"]),
                                   dst.clock.ppm, src.clock.ppm)
            else:
                node, reference = daemons[record["node"]], daemons[record["reference"]]
                self._check_offset(record, -true_offset_ns(node, reference, record["t_ns"]),
                                   2 * node.clock.ppm - reference.clock.ppm, node.clock.ppm)

    def check_joins(self):
        for new in self.timescales.values():
            if new.get("parent_id") is None:
                self.findings.counts["timescales begun from a wall clock"] += 1
                continue
            raw_ns = self.fleet.daemons[new["reference"]].clock.raw_ns(new["origin_local_ns"])
            jump_ns = abs(new["origin_cluster_ns"]
                          - self.fleet.cluster_ns(self.timescales[new["parent_id"]], raw_ns))
            self.findings.counts["failovers"] += 1
            self.findings.note_worst("ns, worst jump at a failover", float(jump_ns))
            self.findings.require("intervals", jump_ns <= new["join_doubt_ns"], float(jump_ns), "at", new)

    def check_readings(self, name, readings):
        for reading in readings:
            self.findings.counts[f"libsonde readings: {reading.state}"] += 1
            if reading.state not in ("in_sync", "holdover"):
                continue
            timescale = self.timescales.get(reading.timescale_id)
            self.findings.require(
                "intervals", timescale is not None
                and reading.earliest_ns <= self.fleet.cluster_ns(timescale, reading.after_ns)
                and reading.latest_ns >= self.fleet.cluster_ns(timescale, reading.before_ns),
                name, reading, "on", timescale)
