# SPDX-License-Identifier: BSD-3-Clause
"""`sonde report`: the figures that a page holds, and what headless Chromium makes of it."""

import csv
import gzip
import json
import math
import re
from xml.etree import ElementTree

import pytest

from lab import made_journal
from lab.browser import evaluate
from lab.programs import ROOT, sonde, wait_for

NAMES = ["a", "b", "c"]
MARKUP = ['</script><i id=x>', '<!--<script>"&amp;\\', "__proto__", "größe"]

SURVEY = """
    const cards = {};
    for (const card of document.querySelectorAll('section .card'))
        cards[card.querySelector('h3')?.textContent ?? 'Events'] = {
            text: card.textContent,
            paths: [...card.querySelectorAll('path[class]')].map(path => path.getAttribute('d')),
            colours: [...card.querySelectorAll('canvas')].map(canvas => new Set(new Uint32Array(
                canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer)
            ).size)[0]};
    return {cards, strays: document.querySelectorAll('#x, [src], [href]').length,
            title: document.querySelector('h1').textContent,
            overflows: document.documentElement.scrollWidth > innerWidth};
"""


def report(folder, *words, **options):
    """Returns the page and its data."""
    page = folder / "page.html"
    sonde("report", "-o", page, *words, **options)
    return page, json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])


def write_journal(folder, names=NAMES, count=100, extra=b"", **options):
    path = folder / "made.jsonl"
    path.write_bytes(b"".join(made_journal.windows(names, count, reach=1, **options)) + extra)
    return path


def assert_plotted(cards, *titles):
    for title in titles:
        paths = cards[title]["paths"]
        assert paths and all(paths) and not re.search("NaN|Infinity", "".join(paths)), title


def test_figures_match_what_went_in(tmp_path):
    _, data = report(tmp_path, write_journal(tmp_path, count=2000, noise_ns=20))
    reference, _, clock = data["clocks"]
    assert "trend" not in reference and clock["half_width"] == 1200
    trend = clock["trend"]
    assert 100 < len(trend["t"]) <= 256 and set(trend["drift"]) == {2000}
    assert max(map(abs, trend["offset"])) < 60
    assert all(offset - 1120 < lo <= offset - 999 and offset + 1399 <= hi < offset + 1520
               for lo, offset, hi in zip(trend["lo"], trend["offset"], trend["hi"]))
    # White phase noise has an Allan deviation of sqrt(3) * sigma / tau.
    assert [row[0] for row in clock["stability"]] == [4 * 2**n for n in range(10)]
    for tau, deviation_ppb, tdev_ns, mtie_ns in clock["stability"][:4]:
        assert deviation_ppb == pytest.approx(math.sqrt(3) * 20 / tau, rel=0.1)
        assert tdev_ns == pytest.approx(20 / math.sqrt(tau / 4), rel=0.15) and 80 < mtie_ns < 160
    assert [edge["lost"] for edge in data["edges"]] == [0, 0, 200 * 300]
    assert max(data["edges"][2]["trend"]["loss"]) == 0.01
    (event,) = data["events"]
    assert (event["who"], event["count"]) == ("c → a", 200)
    assert event["first"] == made_journal.START_NS / 1e6 + 900.5 * 4000


def test_the_form_of_a_file_changes_nothing(tmp_path):
    path = write_journal(tmp_path)
    _, expected = report(tmp_path, "--title", "t", path)
    lines = path.read_text().splitlines()
    # Spaces keep every line from the quick reader.
    spaced = "\r\n".join(json.dumps(json.loads(line)) for line in lines)
    (tmp_path / "spaced.gz").write_bytes(gzip.compress(spaced.encode("utf-8-sig")))
    assert report(tmp_path, "--title", "t", tmp_path / "spaced.gz")[1] == expected
    clocks = "".join(line + "\n" for line in lines if '"clock"' in line)
    assert report(tmp_path, "--title", "t", "-", input=path.read_text() + clocks)[1] == expected


def test_names_stay_text_and_every_plot_is_drawn(tmp_path):
    health = made_journal.line("health", made_journal.START_NS, node=MARKUP[0], port=MARKUP[1],
                               state="down", previous="healthy", reason=MARKUP[0])
    page, _ = report(tmp_path, "--title", MARKUP[0], write_journal(tmp_path, MARKUP, extra=health))
    seen = evaluate(page, """
        const menu = document.querySelector('#clocks select');
        menu.value = 'größe';
        menu.dispatchEvent(new Event('change'));""" + SURVEY, size=(500, 900))
    cards = seen["cards"]
    assert seen["strays"] == 0 and seen["title"] == f"Sonde: {MARKUP[0]}" and not seen["overflows"]
    assert all(name in cards[title]["text"] for name in MARKUP for title in ("Nodes", "Edges"))
    assert f"port {MARKUP[1]} became down: {MARKUP[0]}" in cards["Events"]["text"]
    assert "größe" in cards["Allan deviation"]["text"] and "3,000" in cards["Drift"]["text"]
    assert_plotted(cards, "Offset", "Interval", "Drift", "Allan deviation", "TDEV", "MTIE", "One-way delays",
                   "Round trip", "Loss", "Mean", "Peak")
    assert cards["Latency"]["colours"] > 3


SAVE_ALL = """
    const files = {}, blobs = [];
    URL.createObjectURL = blob => `#${blobs.push(blob) - 1}`;
    Blob = class { constructor(parts) { this.text = parts.join(''); } };
    HTMLCanvasElement.prototype.toBlob = function (done) { done({text: this.toDataURL()}); };
    HTMLAnchorElement.prototype.click = function () {
        files[this.download] = blobs[this.hash.slice(1)].text;
        document.body.dataset.result = JSON.stringify(files);
    };
    for (const button of document.querySelectorAll('.save button')) button.click();
    return {};
"""


def test_each_plots_data_and_picture_can_be_saved(tmp_path):
    page, data = report(tmp_path, write_journal(tmp_path, ["a", "=b", MARKUP[1] + "z"]))
    files = evaluate(page, SAVE_ALL)
    tables = {name: list(csv.DictReader(text.splitlines())) for name, text in files.items() if ".csv" in name}
    assert len(tables) == 12 and len(files) == 24 and all(tables.values())
    assert files["latency.png"].startswith("data:image/png")
    for name, text in files.items():
        if name.endswith(".svg"):
            assert ElementTree.fromstring(text).findall(".//{*}path[@class]") and "var(" not in text, name

    def saved(start):
        return next(rows for name, rows in tables.items() if name.startswith(start))

    assert {row["series"] for row in saved("tdev")} == {"'=b", MARKUP[1] + "z"}
    assert [float(row["tdev_ns"]) for row in saved("tdev") if row["series"] == "'=b"] == [
        row[2] for row in data["clocks"][1]["stability"]]
    assert {row["series"] for row in saved("interval")} == {"estimate", "lower bound", "upper bound"}
    assert {row["series"] for row in saved("offset")} == {"estimate"}
    assert 0 < float(saved("offset")[0]["unix_s"]) - made_journal.START_NS / 1e9 < 10


def test_the_estimate_and_the_floors_fill_enough_of_their_plots_to_be_read(tmp_path):
    """Noise of 20 ns in a band of 2.4 us, and floors that scatter by 40 ns under their medians."""
    page, _ = report(tmp_path, write_journal(tmp_path))
    offset, floor = evaluate(page, """return ['Offset', 'One-way delays'].map(title =>
        [...document.querySelectorAll('.card')].find(card => card.firstChild.textContent === title)
            .querySelector('.line').getBBox().height);""")
    assert offset > 100 and floor > 30


def test_a_real_journal_recording_and_matrix(fleet, tmp_path):
    a, b = fleet.on_loopback(2, "--window", "250ms", "--cadence", "2ms", start=False)
    a.arguments += ["--record", tmp_path / "a.csv"]
    a.start()
    b.start().wait_records("clock", 3, status="ok")
    a.wait_records("edge", 8, status="ok")
    matrix = tmp_path / "matrix.json"
    matrix.write_text(wait_for("a matrix", lambda: a.sonde("matrix", "--json", status=None).stdout))
    a.stop()
    b.stop()

    _, journal = report(tmp_path, a.dir, b.dir)
    (edge,) = journal["edges"]
    assert edge["sent"] == sum(record["sent"] for record in a.records("edge"))
    clock = next(clock for clock in journal["clocks"] if clock["node"] == "n1")
    offsets = [record["offset_ns"] for record in b.records("clock", node="n1")]
    assert clock["windows"] == len(offsets) - offsets.count(None) and int(clock["offset"]) in offsets

    page, data = report(tmp_path, tmp_path / "a.csv", matrix)
    (edge,) = data["edges"]
    for direction in ("forward", "backward"):
        floor_ns = min(ns for ns in edge["trend"][f"{direction}_floor"] if ns is not None)
        assert min(edge["dots"][direction][1::2]) == pytest.approx(floor_ns, abs=5000)
    cells = json.loads(matrix.read_text())["cells"]
    assert [cell[3] for cell in data["matrix"]["cells"]] == [
        (cell["rtt_ns"] or {}).get("p50") for cell in cells]
    cards = evaluate(page, SURVEY)["cards"]
    assert_plotted(cards, "Offset", "One-way delays", "Round trip")
    assert cards["One-way delays"]["paths"][0].count("M") > 100
    assert cards["Median round trip"]["colours"] > 3 and "n0 udp:lo → n1" in cards["Pairs"]["text"]


@pytest.mark.parametrize("content, cause", [
    ("", "nothing to show"),
    ('{"cells": [', "input:1:11"),
    ('{"cells": [{"src": "a"}]}', 'cell 1 lacks "src" or "dst"'),
    ('{"cells": [{"src": "a", "dst": "b", "rtt_ns": {"p50": "841"}}]}', "not a number"),
    ('{"status": "success"}', "sonde matrix --json"),
    ('{"type":"run"}\n{"type":"edge","v":1,"src":"a","logged_ns":1}\n', ':2: "dst" is missing'),
    ("hello\n", "tx_ns")])
def test_bad_input_is_named_and_the_old_page_stays(tmp_path, content, cause):
    path, page = tmp_path / "input", tmp_path / "page.html"
    path.write_text(content)
    page.write_text("old")
    assert cause in sonde("report", "-o", page, path, status=2).stderr
    assert page.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_events_past_the_limit_are_counted(tmp_path):
    step = '{"type":"wall","node":"n%d","t_ns":1,"wall_ns":1,"stepped":true}\n'
    _, data = report(tmp_path, "-", input="".join(step % number for number in range(2003)))
    assert (len(data["events"]), data["events_left_out"]) == (2000, 3)


def test_slips_on_the_command_line(tmp_path):
    path = write_journal(tmp_path)
    for given in path, tmp_path:
        assert "is an input" in sonde("report", "-o", path, given, status=2).stderr
    assert "for recordings" in sonde("report", "-o", "-", "--window", "1s", path, status=2).stderr


def test_a_few_slow_windows_move_no_median(tmp_path):
    def window(number):
        delays = dict.fromkeys(("min", "p50", "p99", "max"), 5_000_000 if number % 9 == 4 else 7000)
        end_ns = made_journal.START_NS + number * 10**9
        return made_journal.line(
            "edge", end_ns, src="a", dst="b", start_ns=end_ns - 10**9, end_ns=end_ns, t_ns=end_ns,
            sent=(10, 990)[number % 2], lost_forward=(60, 0)[number % 2], rtt_ns=delays,
            one_way_forward_ns=delays)

    for count in 2000, 9000:
        _, data = report(tmp_path, "-", input=b"".join(map(window, range(count))).decode())
        (edge,) = data["edges"]
        trend = edge["trend"]
        assert edge["rtt"] == 7000 and set(trend["rtt_p50"][1:-1] + trend["forward_p50"][1:-1]) == {7000}
        assert max(trend["rtt_p99"]) == 5_000_000
        assert trend["loss"][1:-1] == pytest.approx([0.01] * (len(trend["t"]) - 2), rel=0.4)


def test_events_are_dated_at_their_start_by_the_wall_clock(tmp_path):
    def at(second):
        return made_journal.START_NS + second * 10**9

    def load(start, end, action, busy):
        return made_journal.line("load", at(end), node="a", start_ns=start * 10**9, end_ns=end * 10**9,
                                 action=action, utilization={"nic": busy}, peak_utilization={"nic": busy})

    lines = [load(0, 20, "REDUCE_BATCH", 0.9), load(20, 30, "REDUCE_BATCH", 0.6),
             load(30, 10**5, "NONE", 0.1),
             made_journal.line("timescale", at(500), reference="a", origin_cluster_ns=at(5)),
             made_journal.line("wall", at(0), node="a", t_ns=1, wall_ns=at(-7)),
             made_journal.line("gap", at(0), node="b", lacks="all", cause="no_answer", until_ns=at(0))]
    page, data = report(tmp_path, "-", input=b"".join(lines).decode())
    advice, timescale = data["events"]
    assert (advice["first"], advice["last"], advice["count"]) == (at(0) / 1e6, at(30) / 1e6, 1)
    assert timescale["first"] == at(5) / 1e6
    assert data["loads"][0]["trend"]["mean"] == [0.8, 0.1]
    text = evaluate(page, "return document.querySelector('main').textContent")
    assert "2027-01-15 07:59:532027-01-15 08:00:23" in text
    assert "by the wall clock of a" in text and "Incomplete: b lacks all its records" in text


@pytest.mark.parametrize("damage", [{"faults": {"kind": "dead"}}, {"faults": [3]}, {"findings": "none"}])
def test_a_matrix_whose_faults_are_no_list_is_refused(tmp_path, damage):
    saved = json.loads((ROOT / "tests/compat/0.1.0/matrix.json").read_text())
    (path := tmp_path / "matrix.json").write_text(json.dumps(saved | damage))
    assert "arrays of objects" in sonde("report", "-o", tmp_path / "page.html", path, status=2).stderr
