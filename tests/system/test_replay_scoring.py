# SPDX-License-Identifier: BSD-3-Clause
"""`sonde replay` with --truth and --cadence."""

import json

import pytest

from lab.daemon import rms
from lab.programs import sonde
from test_replay import errors_of, make_rows, of_type, reading, replay, table, write


def truth_rows(nodes="abc", seconds=(-1, 3, 9)):
    return [[reading(node, second * 10**9) for node in nodes] for second in seconds]


def scored(stamps, truth, *words, **options):
    return sonde("replay", stamps, "--truth", truth, "--summary", "--json", *words, **options)


@pytest.fixture
def stamps(tmp_path):
    return write(tmp_path, table(make_rows(("ab", "bc"), longer={"ab": 300})))


def test_the_score_is_that_of_the_records_and_changes_none(stamps, tmp_path):
    truth = write(tmp_path, table(truth_rows(), "abc"), "truth.csv")
    blind, told = replay(stamps, "--window", "1s"), replay(stamps, "--window", "1s", "--truth", truth)
    offsets = [record for record in told if record["type"] in ("edge", "clock")]
    assert [record["offset_ns"] - record.pop("true_offset_ns") for record in offsets] == pytest.approx(
        [float(error) for error in errors_of(offsets)], abs=1)
    assert told == blind

    summary = json.loads(scored(stamps, truth, "--window", "1s").stdout)
    errors = errors_of([record for record in offsets if record.get("node") == "c"])
    node = summary["nodes"][2]
    assert (node["scored"], node["missed"]) == (len(errors), 0)
    assert node["rms_error_ns"] == pytest.approx(rms(errors), abs=1) and 140 < rms(errors) < 160
    assert "scored" not in summary["nodes"][0] and summary["edges"][1]["max_error_ns"] < 10


def test_a_missed_interval_fails(stamps, tmp_path):
    truth = write(tmp_path, table([[a, b, c + 9000] for a, b, c in truth_rows()], "abc"), "truth.csv")
    done = scored(stamps, truth, status=1)
    assert [edge["missed"] for edge in json.loads(done.stdout)["edges"]] == [0, 2]
    assert "intervals do not hold the truth" in done.stderr


@pytest.mark.parametrize("save", [
    lambda rows: "\ufeffthe truth of the run\r\n\r\n" + table(rows, "abc", ";", "\r\n"),
    lambda rows: table([[*row, "seen" * (row[0] % 2)] for row in rows], [*"abc", "note"]),
    lambda rows: "# from the lab\n# " + table(rows, "abc", " "),
    lambda rows: table([[i, *row[::-1]] for i, row in enumerate(rows)], ["", *"cba"], ending="\n# ok\n",
                       cell=lambda text: f'"{text}"'),
])
def test_the_truth_as_people_save_it(stamps, tmp_path, save):
    clean = write(tmp_path, table(truth_rows(), "abc"), "clean")
    assert scored(stamps, write(tmp_path, save(truth_rows()), "saved")).stdout == scored(stamps, clean).stdout


@pytest.mark.parametrize("text, status, words", [
    (table(truth_rows("ab"), "ab"), 0, "were not scored"),
    (table(truth_rows(), "xyz"), 2, "covers no offset"),
    (table(truth_rows(seconds=(20, 30)), "abc"), 2, "covers no offset"),
    (table(truth_rows(seconds=(1,)), "abc"), 2, "two or more"),
    (table(truth_rows()[::-1], "abc"), 2, ":3: the clock of a does not go on"),
    (table(truth_rows(), "aba"), 2, "two columns are named a"),
    (table(truth_rows(), "ab"), 2, ":2: 3 readings"),
    (table([[f"{ns:.3E}" for ns in row] for row in truth_rows()], "abc"), 2, "has been rounded"),
])
def test_a_truth_that_does_not_fit_is_named(stamps, tmp_path, text, status, words):
    assert words in scored(stamps, write(tmp_path, text, "truth.csv"), status=status).stderr


def test_thinning_gives_what_the_slower_recording_would(tmp_path):
    rows = make_rows()
    thinned = replay(write(tmp_path, table(rows)), "--cadence", "100ms")
    assert [edge["sent"] for edge in of_type(thinned, "edge")] == [40, 40]
    assert thinned == replay(write(tmp_path, table([row for row in rows if row[2] % 5 == 0])))
    assert "left out no exchange" in sonde("replay", tmp_path / "stamps.csv", "--cadence", "50ms").stderr
