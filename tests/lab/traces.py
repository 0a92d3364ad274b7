# SPDX-License-Identifier: BSD-3-Clause
"""Hosts whose clocks are known exactly, the journals that they would write, and traces."""

import gzip
import json
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

US, MS, S = 10**3, 10**6, 10**9
EPOCH_NS = 1_750_000_000 * S


@dataclass
class Host:
    """Each clock as a function of cluster time. The wall clock may step and slew once each."""

    name: str
    wall_offset_ns: int = 0
    wall_ppm: int = 0
    local_ppm: int = 0
    step: tuple = (0, 0)  # when, and by how much
    slew: tuple = (0, 0, 0)  # from, until, ppm
    origin_ns: int = EPOCH_NS
    doubt_ns: int = 300

    def local(self, ns):
        return 5000 * S + round((ns - self.origin_ns) * (1 + Fraction(self.local_ppm, 10**6)))

    def wall(self, ns):
        start_ns, end_ns, slew_ppm = self.slew
        gained = ((ns - self.origin_ns) * self.wall_ppm
                  + (min(max(ns, start_ns), end_ns) - start_ns) * slew_ppm)
        stepped_ns = self.step[1] if ns >= self.step[0] else 0
        return ns + self.wall_offset_ns + round(Fraction(gained, 10**6)) + stepped_ns

    def clock_record(self, ns, **fields):
        offset_ns = self.local(ns) - (ns - self.origin_ns)
        return {"type": "clock", "v": 1, "node": self.name, "reference": "ref",
                "t_ns": self.local(ns), "cluster_ns": ns, "offset_ns": offset_ns,
                "offset_lo_ns": offset_ns - self.doubt_ns, "offset_hi_ns": offset_ns + self.doubt_ns,
                "drift_ppb": self.local_ppm * 1000, **fields}

    def wall_record(self, ns, **fields):
        return {"type": "wall", "v": 1, "node": self.name, "t_ns": self.local(ns),
                "wall_ns": self.wall(ns), **fields}

    def records(self, first_s=-2, last_s=12, **fields):
        """Both kinds each second from the origin, and wall records at the corners."""
        ticks = [self.origin_ns + second * S for second in range(first_s, last_s + 1)]
        corners = [*self.slew[:2], self.step[0] - 3 * MS, self.step[0] + 7 * MS]
        walls = {tick + 1234 for tick in ticks} | {ns for ns in corners if ticks[0] < ns < ticks[-1]}
        return ([self.clock_record(ns, **fields) for ns in ticks]
                + [self.wall_record(ns, **fields) for ns in sorted(walls)])


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def microseconds(ns):
    return Decimal(ns).scaleb(-3)


def event(start_ns, end_ns=None, **fields):
    lasting = {} if end_ns is None else {"ph": "X", "dur": microseconds(end_ns - start_ns)}
    return {"ph": "i", "name": "op", "pid": 1, "tid": 1, "ts": microseconds(start_ns), **lasting,
            **fields}


def dump(path, trace):
    """As JSON, with every digit of its decimals."""
    text = json.dumps(trace, default=lambda number: f"<<{number:f}>>")
    data = text.replace('"<<', "").replace('>>"', "").encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def load(path):
    data = Path(path).read_bytes()
    return json.loads(gzip.decompress(data) if str(path).endswith(".gz") else data,
                      parse_float=Decimal)


def times(trace, entry):
    """An event's absolute start and end."""
    start_ns = trace.get("baseTimeNanoseconds", 0) + round(entry["ts"] * 1000)
    return start_ns, start_ns + round(entry.get("dur", 0) * 1000)


def spans(trace):
    return [times(trace, entry) for entry in trace["traceEvents"] if entry.get("ph", "M") != "M"]
