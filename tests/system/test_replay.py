# SPDX-License-Identifier: BSD-3-Clause
"""`sonde replay`: on made-up stamps, on the shared ones, and on real daemons' recordings."""

import bisect
import csv
import gzip
import json
import random
from fractions import Fraction

import pytest

from lab.daemon import rms
from lab.programs import sonde

HEADER = ["src", "dst", "seq", "part", "tx_ns", "rx_ns"]
CLOCKS = {"a": (1_790_000_000 * 10**9, 0), "b": (5 * 10**12, 20), "c": (-7 * 10**9, -25),
          "d": (3 * 10**13, 5)}


def reading(node, true_ns):
    origin_ns, ppm = CLOCKS[node]
    return origin_ns + true_ns + true_ns * ppm // 10**6


def true_offset(near, far, near_ns):
    origin_ns, ppm = CLOCKS[near]
    true_ns = Fraction((near_ns - origin_ns) * 10**6, 10**6 + ppm)
    return CLOCKS[far][0] + true_ns * (1 + Fraction(CLOCKS[far][1], 10**6)) - near_ns


def make_rows(pairs=("ab",), seconds=8, longer=None, seed=1):
    """A 20 ms cadence on 2 us paths. `longer` adds to the delay of the directions that it names."""
    dice, rows = random.Random(seed), []
    for seq in range(seconds * 50):
        for src, dst in pairs:
            for turn, (near, far) in enumerate(((src, dst), (dst, src))):
                for part in (1, 2):
                    left = seq * 20_000_000 + turn * 100_000 + part * 20_000
                    delay = 2000 + dice.randrange(8) + (longer or {}).get(near + far, 0)
                    arrived = "" if dice.random() < 0.01 else reading(far, left + delay)
                    rows.append([near, far, seq, part, reading(near, left), arrived])
    return rows


def table(rows, header=HEADER, separator=",", ending="\n", cell=str):
    return "".join(separator.join(cell(str(value)) for value in row) + ending
                   for row in [header, *rows])


def write(folder, content, name="stamps.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def replay(*words, **options):
    return [json.loads(line) for line in sonde("replay", *words, **options).stdout.splitlines()]


def of_type(records, wanted):
    return [record for record in records if record["type"] == wanted]


def errors_of(records, offset_between=true_offset):
    """Of edge and clock records. Fails on an interval that misses the truth."""
    errors = []
    for record in records:
        if record["type"] == "edge":
            truth = offset_between(record["src"], record["dst"], record["t_ns"])
        else:
            truth = -offset_between(record["node"], record["reference"], record["t_ns"])
        assert record["offset_lo_ns"] <= truth <= record["offset_hi_ns"], record
        errors.append(record["offset_ns"] - truth)
    return errors


def test_two_nodes(tmp_path):
    rows = make_rows()
    records = replay(write(tmp_path, table(rows)), "--window", "2s")
    edges, clocks = of_type(records, "edge"), of_type(records, "clock")
    assert records[0]["type"] == "run" and records[0]["settings"]["window"] == "2s"
    assert [edge["sent"] for edge in edges] == [100] * 4
    assert sum(edge["lost_forward"] + edge["lost_backward"] for edge in edges) == sum(
        row[-1] == "" for row in rows)
    assert [clock["node"] for clock in clocks] == ["a", "b"] * 4
    assert rms(errors_of(edges + clocks)) < 5


def test_only_the_required_columns_on_standard_input():
    text = table([row[:2] + row[4:] for row in make_rows() if row[3] == 1], HEADER[:2] + HEADER[4:])
    edges = of_type(replay("-", input=text), "edge")
    assert [edge["sent"] for edge in edges] == [200, 200]
    assert rms(errors_of(edges)) < 5 and 4000 <= edges[0]["rtt_ns"]["p50"] < 4100


SAVED_FORMS = {
    "crlf and bom": lambda rows: "\ufeff" + table(rows, ending="\r\n"),
    "lone cr": lambda rows: table(rows, ending="\r"),
    "semicolons": lambda rows: "sep=;\n" + table(rows, separator=";"),
    "tabs": lambda rows: table(rows, separator="\t"),
    "spaces": lambda rows: table(rows, cell=lambda text: f" {text}  "),
    "quotes": lambda rows: table(rows, cell=lambda text: f'"{text}"'),
    "order and case": lambda rows: table([row[::-1] for row in rows],
                                         [name.upper() for name in HEADER[::-1]]),
    "extra columns": lambda rows: table([[1, *row, '"x, ""y""\nz"'] for row in rows],
                                        ["", *HEADER, "note"]),
    "titles and blanks": lambda rows: 'Run 7, "rack 2\n,,\n' + table(rows, ending="\n\n,,,,,\n"),
    "two files joined": lambda rows: table(rows[:99]) + "\ufeff" + table(rows[99:]),
    "no last newline": lambda rows: table(rows).rstrip("\n"),
    "gzip": lambda rows: gzip.compress(table(rows).encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it(tmp_path, form):
    rows = make_rows(seconds=4)
    assert replay(write(tmp_path, SAVED_FORMS[form](rows), "saved")) == replay(
        write(tmp_path, table(rows)))


def test_a_recording_split_in_time(tmp_path):
    rows = make_rows()
    halves = [write(tmp_path, table(rows[:701]), "1"), write(tmp_path, table(rows[701:]), "2")]
    assert replay(*halves) == replay(write(tmp_path, table(rows)))


@pytest.mark.parametrize("spoil, words", [
    (lambda rows: table([[*row[:4], f"{row[4]:.2E}", row[5]] for row in rows]), ":2: tx_ns"),
    (lambda rows: table([[*row[:5], 1_790_000_000_000_010_000] for row in rows]), "15 digits"),
    (lambda rows: table(rows[::-1]), "oldest first"),
    (lambda rows: table(sorted(rows, key=lambda row: row[0])), "both directions"),
    (lambda rows: table([[n, "b", 0, 1, 1, 2] for n in range(20000)]), "limit of 16384 edges"),
    (lambda rows: table([]), "no stamps"),
    (lambda rows: table(rows).encode("utf-16"), "UTF-16"),
    (lambda rows: gzip.compress(table(rows).encode())[:-999], "cut short"),
    (lambda rows: table(rows[:5]) + "x" * 2_000_000, ":7: the line is longer"),
])
def test_a_spoilt_file_is_refused_with_the_reason(tmp_path, spoil, words):
    assert words in sonde("replay", write(tmp_path, spoil(make_rows())), status=2).stderr


def test_an_unknown_reference_is_refused(tmp_path):
    done = sonde("replay", write(tmp_path, table(make_rows())), "--reference", "z", status=2)
    assert "they have a, b" in done.stderr


def test_one_direction_gives_no_offset_and_says_why(tmp_path):
    done = sonde("replay", write(tmp_path, table([row for row in make_rows() if row[0] == "a"])))
    edges = of_type(map(json.loads, done.stdout.splitlines()), "edge")
    assert {(edge["offset_ns"], edge["status"]) for edge in edges} == {(None, "no_samples")}
    assert "both directions" in done.stderr


def test_a_network_from_one_file_for_each_node(tmp_path):
    files = [write(tmp_path, table(make_rows(pairs, longer={"bc": 6000})), pairs[0][0])
             for pairs in (("ab", "ac"), ("bc", "bd"), ("cd",), ("da",))]
    records = replay(*files, "--reference", "c")
    clocks = of_type(records, "clock")
    assert sorted(clock["node"] for clock in clocks) == sorted("abcd" * 2)
    assert {clock["reference"] for clock in clocks} == {"c"} and rms(errors_of(clocks)) < 5
    assert {(named["src"], named["dst"], named["verdict"])
            for named in of_type(records, "verdict")} == {("b", "c", "outvoted")}
    (summary,) = replay(*files, "--summary", "--json")
    assert [edge["outvoted"] for edge in summary["edges"]] == [0, 0, 2, 0, 0, 0]
    row, last = summary["edges"][0], [edge for edge in of_type(records, "edge")
                                      if (edge["src"], edge["dst"]) == ("a", "b")][-1]
    assert row["error_bound_ns"] == max(abs(last[end] - row["offset_ns"])
                                        for end in ("offset_lo_ns", "offset_hi_ns"))
    assert "OUTVOTED" in sonde("replay", *files, "--summary").stdout


def test_no_clock_record_is_carried_over_a_step(tmp_path):
    step_at, step = reading("b", 9 * 10**9), 250_000_000
    rows = make_rows(("ab", "bc"), seconds=20)
    for row in rows:
        for node, column in ((row[0], 4), (row[1], 5)):
            if node == "b" and row[column] != "" and row[column] >= step_at:
                row[column] += step
    clocks = of_type(replay(write(tmp_path, table(rows))), "clock")
    beyond = [clock for clock in clocks if clock["node"] == "c"]
    assert len(beyond) >= 3 and rms(errors_of(beyond)) < 10


def shared_truth(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    readings = {node: [int(row[node]) for row in rows] for node in rows[0]}

    def offset_between(near, far, near_ns):
        xs, ys = readings[near], readings[far]
        i = min(max(bisect.bisect(xs, near_ns), 1), len(xs) - 1)
        share = Fraction(near_ns - xs[i - 1], xs[i] - xs[i - 1])
        return ys[i - 1] + share * (ys[i] - ys[i - 1]) - near_ns
    return offset_between


@pytest.mark.parametrize("name, kind, count, most_rms_ns, outvoted", [
    ("loaded", "edge", 3, 10, 0), ("bad-stamps", "edge", 3, 5, 0), ("mesh", "clock", 33, 30, 3)])
def test_shared_stamps(test_data, name, kind, count, most_rms_ns, outvoted):
    records = replay(test_data / "stamps" / f"{name}.csv.gz")
    truth = shared_truth(test_data / "stamps" / f"{name}.truth.csv")
    errors_of(of_type(records, "edge") + of_type(records, "clock"), truth)
    errors = errors_of([record for record in of_type(records, kind) if record.get("node") != "n0"],
                       truth)
    print(f"{name}: RMS {rms(errors):.1f} ns")
    assert len(errors) == count and rms(errors) <= most_rms_ns
    assert len({(named["src"], named["dst"]) for named in of_type(records, "verdict")}) == outvoted


def test_a_replay_gives_the_journals_figures(fleet):
    daemons = fleet.on_loopback(3, "--window", "300ms", "--cadence", "2ms", "--max-wander", "150",
                                start=False)
    recordings = [fleet.folder / f"{daemon.name}.csv" for daemon in daemons]
    for daemon, recording in zip(daemons, recordings):
        daemon.arguments += ["--record", recording]
        daemon.start()
    for daemon in daemons:
        daemon.wait_records("edge", 3, status="ok")
    daemons[1].stop()
    before = len(daemons[1].records("edge", status="ok"))
    daemons[1].start().wait_records("edge", before + 3, status="ok")
    for daemon in daemons:
        daemon.stop()

    def figures(records):
        """But for those that a recording does not hold."""
        unrecorded = dict.fromkeys(("uncounted", "large_sent", "large_lost"))
        return sorted(json.dumps({**record, "logged_ns": None,
                                  "paths": [{**path, **unrecorded} for path in record["paths"]]},
                                 sort_keys=True) for record in records)

    records = replay(*recordings)
    assert figures(of_type(records, "edge")) == figures(
        record for daemon in daemons for record in daemon.records("edge"))
    clocks = [clock for clock in of_type(records, "clock") if clock["status"] == "ok"]
    assert {clock["node"] for clock in clocks} == {"n0", "n1", "n2"}
    for clock in clocks:
        fleet.error_ns(clock)
    assert replay(recordings[0], "--window", "4s")[0]["settings"] == {
        **records[0]["settings"], "window": "4s"}
