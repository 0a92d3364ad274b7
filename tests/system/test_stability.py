# SPDX-License-Identifier: BSD-3-Clause
"""`sonde stability`, against the definitions, against Stable32's tables, and on journals."""

import csv
import gzip
import itertools
import json
import math
import random

import pytest

from lab import made_journal
from lab.programs import sonde

STATISTICS = ("adev", "tdev_ns", "mtie_ns")


def points(*words, **options):
    return json.loads(sonde("stability", "--json", *words, **options).stdout)["points"]


def figures(found):
    return [point[name] for point in found for name in ("tau_s", *STATISTICS)]


def walk_ns(count, seed=1):
    dice = random.Random(seed)
    return list(itertools.accumulate(dice.randrange(-50, 60) for _ in range(count)))


def by_definition(x, m, tau0_s):
    """Of phase in nanoseconds, where NaN is a missing reading."""
    def rms(terms):
        terms = [term for term in terms if not math.isnan(term)]
        return math.sqrt(sum(term * term for term in terms) / len(terms)) if terms else math.nan

    second = [x[i + 2 * m] - 2 * x[i + m] + x[i] for i in range(len(x) - 2 * m)]
    windows = [[value for value in x[i:i + m + 1] if not math.isnan(value)] for i in range(len(x) - m)]
    found = (m * tau0_s, rms(second) / math.sqrt(2) / (m * tau0_s * 1e9),
             rms(sum(second[i:i + m]) for i in range(len(second) - m + 1)) / math.sqrt(6) / m,
             max(max(window) - min(window) for window in windows if window))
    return [None if math.isnan(value) else pytest.approx(value, rel=1e-6) for value in found]


@pytest.mark.parametrize("missing", [(), (7, 60, 61, 62)])
def test_the_definitions_at_any_tau(missing):
    x = [math.nan if i in missing else ns for i, ns in enumerate(walk_ns(130))]
    found = points("-", "--tau0", "250ms", "--taus", "10s,0.25,750ms,0.75,1.25,16,30",
                   input="".join(f"{ns / 1e9}\n" for ns in x))
    assert figures(found) == [value for m in (1, 3, 5, 40, 64, 120) for value in by_definition(x, m, 0.25)]


@pytest.mark.parametrize("table, statistic, place, scale", [
    ("oadev_octave", "adev", 5, 1), ("tdev_octave", "tdev_ns", 5, 1e9), ("mtie", "mtie_ns", 3, 1e9)])
def test_stable32s_tables(test_data, table, statistic, place, scale):
    lines = (test_data / "stability" / f"phase_dat_{table}.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    found = points(test_data / "stability/PHASE.DAT", "--taus", ",".join(row[0] for row in rows))
    assert [f"{point[statistic] / scale:.4e}" for point in found] == [row[place] for row in rows]


def test_the_table_and_csv_have_the_same_figures(tmp_path):
    path = tmp_path / "=phase"
    path.write_text("".join(f"{ns}e-9\n" for ns in walk_ns(100)))
    found = points(path)
    assert [point["tau_s"] for point in found] == [1, 2, 4, 8, 16, 32]
    rows = list(csv.DictReader(sonde("stability", "--csv", path.name, cwd=tmp_path).stdout.splitlines()))
    assert list(map(float, figures(rows))) == pytest.approx(figures(found)) and rows[0]["file"] == "'=phase"
    assert all(f"{point['adev']:.4e}" in sonde("stability", path).stdout for point in found[:2])


SAVED_FORMS = {
    "crlf, bom and titles": (lambda x: "\ufeffRun 7 of the rack\r\nphase\r\n" + "\r\n\r\n".join(x), ()),
    "comments and padding": (lambda x: "# 1 s\n" + "".join(f"  {v}\t\n # ok\n" for v in x), ()),
    "quotes and empty cells": (lambda x: "".join(f'"{v}",,\n' for v in x), ()),
    "decimal commas": (lambda x: "".join(f"{v.replace('.', ',')};\n" for v in x), ()),
    "on a unix time": (lambda x: "".join(f"179000000{v}\n" for v in x), ()),
    "after a date": (lambda x: "mjd  phase\n" + "".join(f"6000{i}.5   {v}\n" for i, v in enumerate(x)),
                     ("--column", 2)),
    "from pandas": (lambda x: ",phase\n" + "".join(f"{i},{v}\n" for i, v in enumerate(x)), ("--column", 2)),
    "nanoseconds": (lambda x: "node,offset_ns\n" + "".join(f"n1,{v[2:]}\n" for v in x), ("--column", 2)),
    "a heading in words": (lambda x: "Time Offset Ns\n" + "\n".join(v[2:] for v in x), ()),
    "picoseconds": (lambda x: "Offset (ps)\n-----\n" + "".join(f"{v[2:]}000\n" for v in x), ()),
    "microseconds from numpy": (lambda x: "# t [ms] offset [µs] t [s]\n" + "".join(
        f"1 {v[2:-3]}.{v[-3:]} 2\n" for v in x), ("--column", 2)),
    "another's unit": (lambda x: "t_ms,bus\n" + "".join(f"1,{v}\n" for v in x), ("--column", 2)),
    "units in remarks": (lambda x: "# tau0=1000 ms\n# gate_ms 10\n" + "\n".join(x), ("--column", 1)),
    "a spacing in a remark": (lambda x: "tau0=1000 ms\n# made by us\n" + "\n".join(x), ()),
    "a unit in a remark": (lambda x: "# phase in ns\n" + "\n".join(v[2:] for v in x), ()),
    "labels": (lambda x: "".join(f"{'1a' if i < 9 else 'f0'},total,{v}\n" for i, v in enumerate(x)),
               ("--column", 3)),
    "gzip": (lambda x: gzip.compress("\n".join(x).encode()), ()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_column_as_people_save_it(tmp_path, form):
    x, (save, words) = [f"0.{5 * 10**8 + 1000 * ns}" for ns in walk_ns(20)], SAVED_FORMS[form]
    saved = save(x)
    (tmp_path / "saved").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert figures(points(tmp_path / "saved", *words)) == pytest.approx(
        figures(points("-", input="\n".join(x))), rel=1e-4)


@pytest.mark.parametrize("text, words, cause", [
    ("0,5\n0,6\n0,8\n", (), "-:1: the comma may be a decimal one"),
    ("1 0.5\n2 0.6\n", (), "-:1: 2 columns"),
    ("1 0.5\n2 s\n", ("--column", 2), '-:2: "s" is not'),
    ("0.5x\n0.6\n", (), '-:1: "0.5x" is not a number'),
    ("0.5\ninf\n", (), '-:2: "inf" is not a number'),
    ("1,5\n2,6\n3,8\nMittel,6\n", ("--column", 2), '-:4: the row "Mittel" is unlike'),
    ("5 a\n6 a\n8 a\n19 TOTAL\n", ("--column", 1), '-:4: the row "TOTAL" is unlike'),
    ("1.25e-09\n1.31e-09\n" * 5 + "1.27e-0", (), '-:11: "1.27e-0" looks cut short'),
    ("1,10250\n2,10310\n" * 5 + "3,102", ("--column", 2), '-:11: "102" looks cut short'),
    ("0.5\n0.6\n", (), "too few readings"),
    ("", (), "no readings"),
    ("1\n2\n4\n", ("--column", 3), "no readings in that --column"),
    ("1\n2\n4\n", ("--taus", "1.5"), "not a multiple of 1s"),
    ("1\n2\n4\n", ("--taus", "1,soon"), "--taus: "),
    ("1\n2\n4\n", ("--nodes", "a"), "--nodes is for journals"),
])
def test_what_is_wrong_is_named(text, words, cause):
    done = sonde("stability", "-", *words, input=text, status=2)
    assert cause in done.stderr and not done.stdout


def clock_line(t_ns, offset_ns, node="b", boot_id=made_journal.ID, status="ok"):
    return made_journal.line("clock", t_ns, node=node, reference="a", boot_id=boot_id, t_ns=t_ns,
                             status=status, offset_ns=offset_ns, drift_ppb=0).decode()


def test_a_journal_gives_what_its_column_would():
    """Though it is shuffled and repeats itself, and some windows are missing or in holdover."""
    x = [math.nan if i in (9, 30, 31) else ns for i, ns in enumerate(walk_ns(60))]
    lines = [clock_line(i * 4 * 10**9, 10**15 + ns) for i, ns in enumerate(x) if not math.isnan(ns)]
    lines += [clock_line(30 * 4 * 10**9, 0, status="holdover"), clock_line(0, 0, node="a"), *lines[:5]]
    random.Random(1).shuffle(lines)
    found = points("-", input="".join(lines))
    assert {point["node"] for point in found} == {"b"}
    assert figures(found) == [value for m in (1, 2, 4, 8, 16) for value in by_definition(x, m, 4)]


def test_neither_late_records_nor_a_reboot_pass_for_instability():
    """A perfect oscillator, 20 ppm fast. Its records come up to 100 ms late, which is 2 us of drift."""
    dice, lines = random.Random(1), []
    for boot, origin_ns in ((1, 10**12), (2, -10**14)):
        for i in range(300):
            t_ns = i * 4 * 10**9 + dice.randrange(10**8)
            lines.append(clock_line(t_ns, origin_ns + t_ns // 50000, boot_id=f"{boot:016x}"))
    plain, detrended = (points("-", *words, input="".join(lines)) for words in ((), ("--detrend",)))
    assert plain[0]["terms"] == 2 * 298 and all(point["tdev_ns"] < 1 for point in plain)
    assert all(point["mtie_ns"] == pytest.approx(20000 * point["tau_s"], abs=2) for point in plain)
    assert all(point["mtie_ns"] < 2 for point in detrended)


def test_a_daemons_rough_first_estimate_does_not_pass_for_instability():
    lines = [made_journal.line("clock", 0, node="b", reference="a", t_ns=i * 4 * 10**9, status="ok",
                               offset_ns=0 if i else 300, drift_ppb=0, offset_lo_ns=-2000 if i else -9000,
                               offset_hi_ns=2000 if i else 9000).decode() for i in (0, *range(20))]
    found = points("-", input="".join(lines))
    assert found[0]["terms"] == 17 and {point["mtie_ns"] for point in found} == {0}


def test_nodes_of_a_state_folder(tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(b"".join(made_journal.windows(["a", "b", "c.x"], 500, reach=1)))
    found = points(tmp_path, "--nodes", "c", "--taus", "4,1m")
    assert [(point["node"], point["tau_s"]) for point in found] == [("c.x", 4), ("c.x", 60)]
    # White phase noise of 20 ns.
    assert found[0]["tdev_ns"] == pytest.approx(20, rel=0.1)
    assert "the reference itself" in sonde("stability", tmp_path, "--nodes", "a", status=2).stderr
    assert "are 4s apart" in sonde("stability", tmp_path, "--tau0", "1s", status=2).stderr
