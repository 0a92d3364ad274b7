# SPDX-License-Identifier: BSD-3-Clause
"""A matrix's report as a document for a vendor, on the screen and on paper."""

import json
import re

from lab.browser import chromium, evaluate
from lab.programs import ROOT, sonde

OLD_MATRIX = ROOT / "tests/compat/0.1.0/matrix.json"
SLOW_GBPS = {3: 190, 5: 40, 6: 150, 8: 170, 9: 100, 10: 160, 11: 180}
READ = """
    const texts = selector => [...document.querySelectorAll(selector)].map(element => element.textContent);
    dispatchEvent(new Event('beforeprint'));
    return {result: texts('#result > b'), facts: texts('#result dd'), faults: texts('.fault'),
            hardware: texts('#hardware tbody tr'), folded: texts('header details:not([open])'),
            strays: document.querySelectorAll('#x').length};
"""


def made_rack(hosts=16):
    """Of which those in SLOW_GBPS send too little."""
    saved = json.loads(OLD_MATRIX.read_text())
    port = "verbs:mlx5_0:1"
    cell = saved["cells"][0] | {"src_port": port, "dst_port": port, "min_gbps": 270, "loaded_loss_ratio": 0,
                                "loaded_rtt_ns": {"p50": 21000, "p99": 48000}}
    return saved | {
        "passed": False, "started_wall_ns": 1790000000 * 10**9, "elapsed_ns": 41 * 10**9,
        "threshold_ns": 50000,
        "bandwidth": {"duration_ms": 1000, "min_link_ratio": 0.5, "min_peer_ratio": 0.7},
        "hosts": [{"node": f"gpu{n:02}", "state": "COMPLETED", "serial": f"SN-{n}<i id=x>"}
                  for n in range(hosts)],
        "ports": [{"node": f"gpu{n:02}", "port": port, "rail": "0", "state": "up", "nic": "mlx5_0",
                   "driver": "mlx5_core", "board": "MT_0000000838", "firmware": f"28.39.{1000 + n}",
                   "link_gbps": 400, "sent_gbps": SLOW_GBPS.get(n, 386), "received_gbps": 386}
                  for n in range(hosts)],
        "cells": [cell | {"src": f"gpu{a:02}", "dst": f"gpu{b:02}", "gbps": SLOW_GBPS.get(a, 386),
                          "state": "low_bandwidth" if a in SLOW_GBPS else "ok",
                          "bandwidth": "low" if a in SLOW_GBPS else "ok"}
                  for a in range(hosts) for b in range(hosts) if a != b]}


def report(folder, matrix, **options):
    (folder / "matrix.json").write_text(json.dumps(matrix))
    done = sonde("report", "-o", folder / "page.html", folder / "matrix.json", **options)
    return folder / "page.html" if done.returncode == 0 else done.stderr


def test_it_has_the_result_the_limits_and_the_hardware_with_the_worst_fault_first(tmp_path):
    page = report(tmp_path, made_rack())
    seen = evaluate(page, READ)
    assert seen["result"] == ["Failed"] and seen["strays"] == 0 and seen["folded"] == []
    date, pairs, limits = seen["facts"][:3]
    assert date.startswith("2026-09-21 14:13:20 UTC") and pairs == "135 ok, 105 low bandwidth"
    assert re.search(r"50 µs.*0\.2%.*50% of the link.*70% of the median", limits)
    worst_first = sorted(SLOW_GBPS, key=SLOW_GBPS.get)
    assert len(seen["faults"]) == len(worst_first) and len(seen["hardware"]) == 16
    for host, fault, row in zip(worst_first, seen["faults"], seen["hardware"]):
        for fact in (f"gpu{host:02}", f"SN-{host}<", f"28.39.{1000 + host}"):
            assert fact in fault and fact in row

    chromium(page, "--no-pdf-header-footer", f"--print-to-pdf={tmp_path}/page.pdf")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) <= 5


def test_a_matrix_of_the_first_release_says_what_it_lacks(tmp_path):
    seen = evaluate(report(tmp_path, json.loads(OLD_MATRIX.read_text())), READ)
    assert seen["result"] == ["Passed"] and seen["facts"][0].startswith("Not recorded")
    assert "bandwidth was not tested" in seen["facts"][3]


def test_a_rate_that_is_no_number_is_refused(tmp_path):
    for rows, key in (("cells", "gbps"), ("ports", "sent_gbps")):
        matrix = made_rack(3)
        matrix[rows][1][key] = "fast"
        assert re.search(f"{rows[:-1]} 2: .*{key}", report(tmp_path, matrix, status=2))
