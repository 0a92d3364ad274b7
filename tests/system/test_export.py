# SPDX-License-Identifier: BSD-3-Clause
"""`sonde export`: CSV, and XLA's files against clocks whose truth is known."""

import csv
import json

import pytest

from lab.programs import sonde
from lab.traces import EPOCH_NS, MS, S, US, Host, write_lines

A, B = Host("a", 3 * MS, 20, -7), Host("b", -450 * US, -15, 31)


def edge(src, dst, ns, error_ns=0, **fields):
    offset_ns = dst.local(ns) - src.local(ns) + error_ns
    drift_ppb = ((10**6 + dst.local_ppm) / (10**6 + src.local_ppm) - 1) * 1e9
    return {"type": "edge", "v": 1, "src": src.name, "dst": dst.name, "t_ns": src.local(ns),
            "start_ns": src.local(ns - S), "end_ns": src.local(ns + S), "offset_ns": offset_ns,
            "offset_lo_ns": offset_ns - 99, "offset_hi_ns": offset_ns + 99, "drift_ppb": drift_ppb,
            "completed": 100, "lost_forward": 1, "lost_backward": 2, **fields}


def true_offset_ns(wall_a_ns):
    """The wall clock of B minus that of A, when the latter reads this."""
    ns = EPOCH_NS + (wall_a_ns - A.wall(EPOCH_NS)) * 10**6 // (10**6 + A.wall_ppm)
    return B.wall(ns) - A.wall(ns)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def probed(path):
    return [line for line in lines(path) if any("solved" not in found for found in line["edges"])]


def test_xla(tmp_path):
    edges = [edge(A, B, EPOCH_NS + 3300 * MS, error_ns) for error_ns in (20, 60)]
    journal = write_lines(tmp_path / "j.jsonl", A.records(0, 20) + B.records(0, 9) + edges)
    meta = {"meta": True, "nodes": [{"node_id": node, "start_walltime_ns": EPOCH_NS + node,
                                     "start_gpu_ns": 5} for node in (0, 1)]}
    sonde("export", "--journal", journal, "--format", "xla", "--nodes", "a,b", "--window", "2s",
          "--meta", write_lines(tmp_path / "own.jsonl", [meta, {}]), "-o", tmp_path / "xla")

    first, *offsets = lines(tmp_path / "xla/round_offsets.jsonl")
    assert first == meta
    assert [(line["round_id"], line["offset_ns"]) for line in offsets if line["node_id"] == 0] == [
        (number, 0) for number in range(10)]
    of_b = [line for line in offsets if line["node_id"] == 1]
    assert [line["round_id"] for line in of_b] == [0, 1, 2, 3]
    for line in of_b:
        middle_ns = (line["window_start_ns"] + line["window_end_ns"]) // 2
        assert line["offset_ns"] == pytest.approx(true_offset_ns(middle_ns), abs=2)
        assert line["drift_ppm"] == pytest.approx(-35, abs=0.01)

    (window,) = probed(tmp_path / "xla/probe_windows_node0.jsonl")
    assert window["round_id"] == 1
    assert window["edges"] == [{"dst": 1, "pairs": 200, "lost": 6,
                                "alpha": pytest.approx(-35e-6, abs=1e-8),
                                "beta": pytest.approx(true_offset_ns(window["window_start_ns"]) + 40, abs=5)}]
    (back,) = probed(tmp_path / "xla/probe_windows_node1.jsonl")
    assert (back["round_id"], back["edges"][0]["dst"], back["edges"][0]["pairs"]) == (1, 0, 200)


def solve_as_xla(windows):
    """Each node's offset from node 0 at the middle of one round, by every usable edge."""
    middle_ns = (windows[0]["window_end_ns"] - windows[0]["window_start_ns"]) / 2
    readings_ns, waiting = {0: middle_ns}, [0]
    for src in waiting:
        for found in windows[src]["edges"]:
            assert found["pairs"] >= 12 and found["lost"] <= found["pairs"] / 2
            assert src in [back["dst"] for back in windows[found["dst"]]["edges"]]
            reading_ns = readings_ns[src] * (1 + found["alpha"]) + found["beta"]
            if found["dst"] not in readings_ns:
                waiting.append(found["dst"])
            assert readings_ns.setdefault(found["dst"], reading_ns) == pytest.approx(reading_ns, abs=5)
    return {node: reading_ns - middle_ns for node, reading_ns in readings_ns.items()}


def test_xla_reaches_every_node_of_a_job_on_part_of_the_fleet(tmp_path):
    c, d, e, other = Host("c", 90 * MS, 40, 3), Host("d", -70 * MS, -30), Host("e", MS), Host("other")
    job = [A, B, c, d, e]
    edges = [edge(src, dst, EPOCH_NS + second * S, **fields) for second in (1, 3, 5)
             for src, dst, fields in [(A, other, {}), (other, B, {}), (d, c, {}), (c, d, {}),
                                      (A, e, {"completed": 5})]]
    journal = write_lines(tmp_path / "j.jsonl",
                          [record for host in [*job, other] for record in host.records(0, 6)] + edges)
    sonde("export", "--journal", journal, "--format", "xla", "--nodes", "a,b,c,d,e", "--window", "2s",
          "-o", tmp_path)

    rounds = list(zip(*(lines(tmp_path / f"probe_windows_node{node}.jsonl") for node in range(5))))
    assert len(rounds) == 3
    for windows in rounds:
        ns = EPOCH_NS + (windows[0]["window_start_ns"] + S - A.wall(EPOCH_NS)) * 10**6 // (10**6 + A.wall_ppm)
        assert solve_as_xla(windows) == pytest.approx(
            {node: host.wall(ns) - A.wall(ns) for node, host in enumerate(job)}, abs=5)
        assert [found.get("solved") for found in windows[3]["edges"]] == [None]


def test_xla_places_each_edge_by_its_own_boot(tmp_path):
    later = Host("a", origin_ns=EPOCH_NS + 10 * S)  # its local clock repeats the first boot's
    first_id, later_id, unknown_id = (digit * 16 for digit in "123")
    edges = [edge(host, B, EPOCH_NS + second * S, boot_id=boot_id) for host, second, boot_id in [
        (A, 3, first_id), (later, 13, later_id), (A, 1, unknown_id), (A, 5, first_id)]]
    journal = write_lines(tmp_path / "j.jsonl", A.records(0, 8, boot_id=first_id) + B.records(0, 20)
                          + later.records(0, 8, boot_id=later_id) + edges)
    sonde("export", "--journal", journal, "--format", "xla", "--nodes", "b,a", "--window", "2s",
          "-o", tmp_path)
    rounds = [line["round_id"] for line in probed(tmp_path / "probe_windows_node1.jsonl")]
    assert rounds == [1, 2, 6]


@pytest.mark.parametrize("words, message", [
    ([], "--nodes"), (["--nodes", "a,c"], "for c; it knows a, b"), (["--nodes", "a,a"], "twice"),
    (["--nodes", "a,b", "--meta", "j.jsonl"], "j.jsonl:1: expected")])
def test_xla_refusals(tmp_path, words, message):
    write_lines(tmp_path / "j.jsonl", A.records() + B.records())
    assert message in sonde("export", "--journal", "j.jsonl", "--format", "xla", "-o", "xla", *words,
                            cwd=tmp_path, status=2).stderr
    assert list(tmp_path.glob("xla/*")) == []


def test_csv_keeps_integers_and_text(tmp_path):
    records = [edge(A, B, EPOCH_NS, src_port='=cmd("x,y")', dst_port="dpdk:a,iface=b", offset_ns=None,
                    rtt_ns={"min": 5})] + A.records(0, 1)
    journal = write_lines(tmp_path / "j.jsonl", records)
    (row,) = csv.DictReader(sonde("export", "--journal", journal).stdout.splitlines())
    assert (row["src_port"], row["dst_port"]) == ("'=cmd(\"x,y\")", "dpdk:a,iface=b")
    assert (row["offset_ns"], row["offset_lo_ns"], row["rtt_ns_min"]) == ("", "-99", "5")

    sonde("export", "--journal", journal, "--format", "clocks", "-o", tmp_path / "clocks.csv")
    rows = csv.DictReader((tmp_path / "clocks.csv").read_text().splitlines())
    assert [int(row["cluster_ns"]) for row in rows] == [EPOCH_NS, EPOCH_NS + S]
    assert "is an input" in sonde("export", "--journal", tmp_path, "-o", journal, status=2).stderr


def test_csv_has_a_header_only_if_the_input_can_be_read(tmp_path):
    (tmp_path / "bad.jsonl").write_text("not a record\n")
    for name in ("bad.jsonl", "absent.jsonl"):
        assert sonde("export", "--journal", tmp_path / name, status=2).stdout == ""
    no_edges = write_lines(tmp_path / "j.jsonl", A.records(0, 1))
    (header,) = sonde("export", "--journal", no_edges).stdout.splitlines()
    assert header.startswith("src,dst,")
