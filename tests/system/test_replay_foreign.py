# SPDX-License-Identifier: BSD-3-Clause
"""`sonde replay` on stamps as PTP and NTP give them: four to a row, slow to turn round, or sparse."""

import json
from decimal import Decimal

import pytest

from lab.programs import sonde
from lab.traces import MS, S, US

START_NS = 1_790_000_000 * S + 123
OFFSET_NS, DELAY_NS = 5 * MS + 7, 100 * US


def exchanges(count=40, period_ns=S, turnaround_ns=50 * US, ppm=0):
    def far(ns):
        return START_NS + ns + OFFSET_NS + ns * ppm // 10**6

    return [(START_NS + ns, far(ns + DELAY_NS), far(ns + DELAY_NS + turnaround_ns),
             START_NS + ns + 2 * DELAY_NS + turnaround_ns) for ns in range(0, count * period_ns, period_ns)]


def four_columns(rows, header="t1,t2,t3,t4", cell=str, separator=","):
    return header + "\n" + "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def packets(rows, seq=True, in_time_order=False):
    lines = [(ns, f"{src},{dst},{tx},{rx}" + f",{number}" * seq)
             for number, (t1, t2, t3, t4) in enumerate(rows)
             for ns, src, dst, tx, rx in [(t1, "m", "s", t1, t2), (t4, "s", "m", t3, t4)]]
    return "src,dst,tx_ns,rx_ns" + ",seq" * seq + "\n" + "".join(
        line + "\n" for _, line in (sorted(lines) if in_time_order else lines))


def summary(text, *words):
    done = sonde("replay", "-", "--summary", "--json", *words, input=text)
    (edge,) = json.loads(done.stdout)["edges"]
    return edge, done.stderr


def scaled(places):
    return lambda ns: f"{Decimal(ns).scaleb(-places):f}"


@pytest.mark.parametrize("form", [
    {}, {"cell": scaled(9)}, {"header": "T1 (s),T2 (s),T3 (s),T4 (s)", "cell": scaled(9)},
    {"header": "t1_us,t2_us,t3_us,t4_us", "cell": scaled(3)}, {"header": "# t1_ns,t2_ns,t3_ns,t4_ns"},
    {"header": "t1,t2,t3,t4\n-,-,-,-", "cell": scaled(9)},
    {"header": "t1;t2;t3;t4", "separator": ";", "cell": lambda ns: scaled(9)(ns).replace(".", ",")}])
def test_four_stamps_to_a_row(form):
    edge, _ = summary(four_columns(exchanges(), **form))
    assert (edge["offset_ns"], edge["min_rtt_ns"]) == (OFFSET_NS, 2 * DELAY_NS)
    assert (edge["sent"], edge["completed"]) == (40, 40)


@pytest.mark.parametrize("unit, unit_ns", [("ms", MS), ("us", US)])
def test_stamps_that_are_coarser_than_the_delay(unit, unit_ns):
    offset_ns, delay_ns = 57 * unit_ns // 10, unit_ns // 10
    rows = [(ns, ns + delay_ns + offset_ns, ns + 4 * delay_ns + offset_ns, ns + 5 * delay_ns)
            for ns in range(S, 9 * S, 10 * MS + 37_037)]
    text = four_columns(rows, ",".join(f"t{i}_{unit}" for i in range(1, 5)), lambda ns: str(ns // unit_ns))
    edge, _ = summary(text)
    assert abs(edge["offset_ns"] - offset_ns) <= edge["error_bound_ns"] < 4 * unit_ns


def test_four_stamps_with_names_and_losses():
    rows = [["gm", "host", *row] for row in exchanges()]
    rows[5][3:] = ["", "", ""]
    rows[9][5] = "NaN"
    edge, _ = summary(four_columns(rows, "src,dst,t1,t2,t3,t4"))
    assert (edge["src"], edge["dst"], edge["sent"], edge["completed"]) == ("gm", "host", 40, 38)
    assert edge["offset_ns"] == OFFSET_NS


@pytest.mark.parametrize("text, words", [
    ("t1,t2,t3\n1,2,3\n", "no header with t4"),
    ("t1,t2,t3,t4\n1,2,3,4\n5,6.5,7,8\n", ":3: t2 \"6.5\" is not a whole number"),
    ("t1,t2,t3,t4\n1790000000000000.5,2,3,4\n", "t1_us"),
    (four_columns(exchanges(), cell=lambda ns: f"{ns / S:.5f}"), "15 digits")], ids=range(4))
def test_four_stamps_that_cannot_be_read(text, words):
    assert words in sonde("replay", "-", input=text, status=2).stderr


@pytest.mark.parametrize("write", [
    four_columns, packets, lambda rows: packets(rows, seq=False),
    lambda rows: packets(rows, in_time_order=True)])
@pytest.mark.parametrize("turnaround_ns", [60 * MS, 400 * MS, 900 * MS])
def test_a_slow_turnaround(write, turnaround_ns):
    edge, _ = summary(write(exchanges(turnaround_ns=turnaround_ns, ppm=-30)))
    assert (edge["sent"], edge["completed"]) == (40, 40)
    assert edge["min_rtt_ns"] == pytest.approx(2 * DELAY_NS, abs=50)


def test_an_answer_that_later_requests_overtake():
    edge, _ = summary(packets(exchanges(turnaround_ns=2500 * MS), in_time_order=True))
    assert (edge["sent"], edge["completed"]) == (40, 40)


def test_a_bound_that_wander_rules_says_so():
    text = packets(exchanges(period_ns=64 * S))
    edge, errors = summary(text)
    assert edge["max_wander_rules_bound"] and "--max-wander rules the bound" in errors
    edge, errors = summary(text, "--max-wander", "0.001")
    assert edge["error_bound_ns"] < 2 * DELAY_NS and "max_wander_rules_bound" not in edge and not errors


def test_shared_cases(test_data):
    def edge_of(name):
        return summary((test_data / "cases/stamps" / name).read_text())[0]

    for edge in map(edge_of, ["four-columns.csv", "slow-turnaround.csv"]):
        assert [edge[key] for key in ("offset_ns", "min_rtt_ns", "sent", "completed")] == [
            5 * MS, 200 * US, 20, 20]
    assert edge_of("sparse.csv")["max_wander_rules_bound"]
