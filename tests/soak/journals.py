# SPDX-License-Identifier: BSD-3-Clause
"""Reads every journal file once it is complete, and checks that it is whole."""

import contextlib
import json

from lab.journal_files import journal_text, older_files, stored_bytes

TAIL_BYTES = 49152


def latest_good_ns(daemon):
    """The times of its newest `ok` records: the clock's under its own name, edges' under port and dst."""
    latest = {}
    for line in journal_text(daemon.dir, newest=1)[-TAIL_BYTES:].splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if (record := json.loads(line))["status"] == "ok":
                latest[record.get("node") or (record["src_port"], record["dst"])] = record["t_ns"]
    return latest


class Journals:
    def __init__(self, cluster, findings):
        self.cluster, self.findings = cluster, findings
        self._read = set()
        self._lines = set()

    def _read_file(self, path):
        text, require = stored_bytes(path), self.findings.require
        require("journals", text.endswith(b"\n"), path, "ends in", text[-80:])
        for number, line in enumerate(text.splitlines(), 1):
            try:
                record = json.loads(line)
                sound = record["v"] == 1 and (number > 1 or record["type"] == "run")
            except (ValueError, KeyError, TypeError):
                sound = False
            require("journals", sound, f"{path}:{number}:", line[:200])
            self.findings.counts["journal lines"] += 1
            if sound and record["type"] == "edge":
                require("journals", hash(line) not in self._lines, f"{path}:{number}: repeated")
                self._lines.add(hash(line))
            if sound:
                yield record

    def read_rotated(self):
        """Yields the records of files that have been renamed since the last call."""
        for daemon in self.cluster.daemons:
            for path in sorted({*older_files(daemon.dir), *older_files(daemon.dir, "clocks")} - self._read):
                self._read.add(path)
                self.findings.counts["journal rotations"] += 1
                yield from self._read_file(path)

    def read_rest(self):
        """Yields all other records. The daemons must have stopped."""
        yield from self.read_rotated()
        for daemon in self.cluster.daemons:
            yield from self._read_file(daemon.dir / "journal.jsonl")
            yield from self._read_file(daemon.dir / "clocks.jsonl")
            # This covers the lease file and the stored timescale.
            self.findings.require("journals", "damaged" not in daemon.log(), daemon.name, "logged damage")
