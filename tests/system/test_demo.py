# SPDX-License-Identifier: BSD-3-Clause
"""`sonde demo`, as a newcomer runs it."""

import json
import os

from lab.programs import skip_if_not_built, sonde


def test_two_nodes_over_memif_show_estimate_beside_truth(tmp_path):
    skip_if_not_built("dpdk:net_memif0")
    done = sonde("demo", "--duration", "3s", env={**os.environ, "TMPDIR": str(tmp_path)})
    heading, *rows, _, summary = done.stdout.splitlines()
    assert heading.split()[:4] == ["EDGE", "OFFSET", "ns", "TRUTH"]
    estimated = [row.split() for row in rows if row.split()[1].lstrip("-").isdigit()]
    assert estimated and all(int(row[1]) - int(row[2]) == int(row[3]) for row in estimated)
    assert f"inside {len(estimated)} of {len(estimated)} intervals" in summary
    assert list(tmp_path.iterdir()) == []


def test_eight_nodes_over_udp_keep_their_folders(tmp_path):
    done = sonde("demo", "--nodes", 8, "--transport", "udp", "--duration", "4s", "--dir", tmp_path,
                 "--json")
    windows = json.loads(done.stdout)["windows"]
    assert {window["node"] for window in windows} == {f"n{index}" for index in range(1, 8)}
    assert all(w["offset_lo_ns"] <= w["true_offset_ns"] <= w["offset_hi_ns"] for w in windows)
    assert (tmp_path / "n7/journal.jsonl").exists()


def test_a_daemon_that_fails_is_quoted():
    assert "--window" in sonde("demo", "--window", "1ns", "--transport", "udp", status=1).stderr


def test_the_fabric_refuses_what_it_would_ignore_or_be_misled_by(tmp_path):
    assert "--nodes does not go" in sonde("demo", "--fabric", "--nodes", 8, status=2).stderr
    (tmp_path / "n0").mkdir()
    assert "earlier run" in sonde("demo", "--fabric", "--dir", tmp_path, status=2).stderr
