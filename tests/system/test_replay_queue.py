# SPDX-License-Identifier: BSD-3-Clause
"""`sonde replay` on stamps between known clocks, while a queue stands in one direction."""

import json

import pytest

from lab.programs import sonde
from lab.traces import MS, S, US

PPM = {"a": 0, "b": 17, "c": -29}


def reading(node, ns):
    return ord(node) * S + ns + ns * PPM[node] // 10**6


def true_offset(near, far, near_ns):
    return reading(far, (near_ns - ord(near) * S) * 10**6 // (10**6 + PPM[near])) - near_ns


@pytest.mark.parametrize("window, queued", [("1s", "ab"), ("250ms", "ba"), ("4s", "cb")])
def test_records_keep_their_course(tmp_path, chance, window, queued):
    rows = ["src,dst,tx_ns,rx_ns"]
    for ns in range(0, 16 * S, 5 * MS):
        for turn, (src, dst) in enumerate(["ab", "ba", "bc", "cb"]):
            left_ns = ns + turn * MS
            queue_ns = 200 * US if src + dst == queued and 3 * S <= ns < 9 * S else 0
            arrived_ns = left_ns + 2 * US + queue_ns + int(chance.expovariate(1 / 100))
            rows.append(f"{src},{dst},{reading(src, left_ns)},{reading(dst, arrived_ns)}")
    (tmp_path / "stamps.csv").write_text("\n".join(rows) + "\n")

    output = sonde("replay", tmp_path / "stamps.csv", "--window", window).stdout

    records = [json.loads(line) for line in output.splitlines()]
    scored = [(record, true_offset(record["src"], record["dst"], record["t_ns"]))
              for record in records if record["type"] == "edge"]
    scored += [(record, -true_offset(record["node"], "a", record["t_ns"]))
               for record in records if record["type"] == "clock" and record["node"] != "a"]
    assert len(scored) >= 16
    for record, true_ns in scored:
        assert record["offset_lo_ns"] <= true_ns <= record["offset_hi_ns"], record
        assert abs(record["offset_ns"] - true_ns) <= 50, record
