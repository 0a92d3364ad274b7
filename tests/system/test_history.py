# SPDX-License-Identifier: BSD-3-Clause
"""History is whole or says that it is not, and goes by the wall clock."""

import json
import signal
import sys
import threading
import time

import pytest

from lab.daemon import Clock
from lab.made_journal import line
from lab.journal_files import older_files
from lab.programs import ROOT, run, sonde, wait_for
from lab.scheduling import CounterFile, wait_action
from lab.traces import S

QUICK = ("--window", "20ms", "--cadence", "1ms")
DAY_NS = 86400 * S


def of_type(text, record_type):
    return [record for record in map(json.loads, text.splitlines()) if record["type"] == record_type]


def gaps(text):
    return {(gap["node"], gap["lacks"], gap["cause"]) for gap in of_type(text, "gap")}


def test_rotation_and_a_dead_host_are_named_by_every_reader(fleet, tmp_path):
    a, b = fleet.on_loopback(2, *QUICK, start=False)
    a.arguments += ["--journal-size", "64K"]
    b.start()
    a.start()
    wait_for("files to be removed", lambda: older_files(a.dir)[:1] > [a.dir / "journal-000003.jsonl"])
    saved = tmp_path / "saved.jsonl"
    said = b.sonde("journal", "--since", "10m", "-o", saved, status=1).stderr
    assert "n0 lacks its edge, health and load records from" in said and "n1 lacks" not in said
    assert ("n0", "edges", "removed") in gaps(saved.read_text()) and of_type(saved.read_text(), "edge")
    trace = tmp_path / "n0.json"
    trace.write_text(json.dumps({"traceEvents": [{"ph": "i", "name": "x", "pid": 1, "tid": 1,
                                                  "ts": time.time_ns() // 1000}]}))
    for words in (["report", "-o", tmp_path / "page.html", saved], ["diagnose", saved],
                  ["export", "--journal", saved],
                  ["export", "--journal", saved, "--format", "xla", "--nodes", "n0,n1", "-o", tmp_path / "x"],
                  ["align", "--journal", saved, "-o", tmp_path / "aligned.json", trace]):
        assert sonde(*words, status=None).stderr.count("is incomplete: n0 lacks its edge") == 1, words
    assert "n0 lacks its edge" in (tmp_path / "page.html").read_text()

    # Nothing that these ask for is gone, though the span begins before the first run.
    assert of_type(b.sonde("journal", "--since", "10m", "--types", "wall").stdout, "wall")
    assert not gaps(b.sonde("journal", "--since", "2d", "--until", "1d").stdout)
    assert "no type \"edges\"" in b.sonde("journal", "--types", "edges", status=2).stderr

    b.kill()
    done = a.sonde("journal", "--nodes", "n1", status=1)
    assert gaps(done.stdout) == {("n1", "edges", "no_answer"), ("n1", "clocks", "no_answer")}
    assert of_type(done.stdout, "clock")


@pytest.mark.parametrize("small_disk", ["size=1m,mode=755"], indirect=True)
def test_a_full_disk_is_a_gap_at_once_and_after_a_crash(fleet, small_disk):
    (daemon,) = fleet.on_loopback(1, *QUICK, "--state-dir", small_disk)
    daemon.wait_state()
    run("dd", "if=/dev/zero", f"of={small_disk}/filler", status=1)
    wait_for("a failure", lambda: daemon.telemetry()["journal"]["error"])
    assert "its disk was full" in daemon.sonde("journal", "--since", "1m", status=1).stderr
    daemon.kill()
    (small_disk / "filler").unlink()
    daemon.start().wait_state()
    since_ns = daemon.query("now")["cluster_ns"]
    assert {gap["cause"] for gap in daemon.query("journal")["gaps"]} == {"not_written"}
    assert daemon.query("journal", since_ns=since_ns)["gaps"] == []


@pytest.mark.parametrize("ahead_s", [100, -100])
def test_times_are_by_the_wall_clock(fleet, ahead_s):
    a, b = fleet.on_loopback(2, *QUICK, "--reference", "n0", start=False)
    a.clock, b.clock = Clock(ahead_s * S), Clock()
    a.start()
    b.start().wait_state()
    before_ns, now, after_ns = time.time_ns(), b.query("now"), time.time_ns()
    assert before_ns - S // 10 <= now["cluster_ns"] - now["wall_offset_ns"] <= after_ns
    assert now["wall_offset_ns"] == pytest.approx(ahead_s * S, abs=S // 10)
    for command in "now", "status":
        assert f" s {'ahead of' if ahead_s > 0 else 'behind'} the wall clock" in b.sonde(command).stdout
    script = f"import sonde; print(sonde.Client({str(b.dir)!r}).now().wall_offset_ns)"
    assert int(run(sys.executable, "-Bc", script, cwd=ROOT / "lib/client/python").stdout) == pytest.approx(
        ahead_s * S, abs=S // 10)

    a.wait_records("edge", len(a.records("edge")) + 5)
    since_ns = time.time_ns()
    a.wait_records("edge", len(a.records("edge")) + 5)
    # A reading waits for the control core, and its record is dated as if it had not.
    walls = b.wait_records("wall", len(b.records("wall")) + 3)[-3:]
    assert max(wall["logged_ns"] - wall["wall_ns"] for wall in walls) == pytest.approx(
        b.query("now")["wall_offset_ns"], abs=S // 2000)
    asker = a if ahead_s > 0 else b
    first = of_type(asker.sonde("journal", "--since", since_ns / 1e9).stdout, "edge")[0]
    before = a.records("edge")[a.records("edge").index(first) - 1]
    assert before["logged_ns"] - S // 100 <= since_ns + ahead_s * S <= first["logged_ns"] + S // 100

    # A node that starts again without cluster time goes on dating its records by it.
    a.stop()
    b.stop()
    count = len(b.records("clock"))
    since_ns = time.time_ns()
    record = b.start().wait_records("clock", count + 1)[-1]
    assert record["status"] != "ok"
    assert since_ns - S <= record["logged_ns"] - ahead_s * S <= time.time_ns() + S
    assert b.query("now")["wall_offset_ns"] is None


def test_a_span_that_ends_now_waits_for_the_windows_of_a_silent_peer(fleet):
    a, b = fleet.on_loopback(2, "--window", "100ms")
    wait_for("an edge", lambda: a.records("edge") or b.records("edge"))
    prober, peer = (a, b) if a.records("edge") else (b, a)
    prober.wait_state()
    peer.signal(signal.SIGSTOP)
    silent_ns = prober.query("now")["local_ns"]
    # Later than a healthy window is written, and sooner than the prober gives up.
    (wake := threading.Timer(1.5, peer.signal, [signal.SIGCONT])).start()
    done = prober.sonde("journal", "--nodes", prober.name, "--types", "edge")
    wake.join()
    assert of_type(done.stdout, "edge")[-1]["end_ns"] >= silent_ns


def test_an_old_span_takes_the_offset_of_its_own_time(fleet):
    """Three days ago cluster time was 50 s ahead of the wall clock. Now the two agree."""
    (daemon,) = fleet.on_loopback(1, *QUICK, start=False)
    daemon.clock = Clock()
    then_ns = (time.time_ns() - 3 * DAY_NS) // S * S
    ids = {"node": "n0", "boot_id": "00000000000000a1"}
    clocks = others = line("run", then_ns + 50 * S, **ids)
    for second in range(200):
        wall_ns = then_ns + second * S
        logged_ns = wall_ns + 50 * S
        clocks += line("wall", logged_ns, **ids, t_ns=second * S, wall_ns=wall_ns)
        clocks += line("clock", logged_ns, **ids, reference="n0", t_ns=second * S, status="ok",
                       offset_ns=0, offset_lo_ns=0, offset_hi_ns=0, cluster_ns=logged_ns)
        others += line("health", logged_ns, **ids, port="p", t_ns=second * S, state="down")
    daemon.dir.mkdir(mode=0o755)
    (daemon.dir / "clocks.jsonl").write_bytes(clocks)
    (daemon.dir / "journal.jsonl").write_bytes(others)
    daemon.start().wait_state()
    until = time.strftime("%FT%TZ", time.gmtime(then_ns // S + 103))
    done = daemon.sonde("journal", "--since", then_ns // S + 100, "--until", until)
    assert [record["t_ns"] // S for record in of_type(done.stdout, "health")] == [100, 101, 102, 103]
    assert "still to come" in daemon.sonde("journal", "--since", "2100-01-01", "--until", "2101-01-01",
                                           status=2).stderr


def test_a_query_for_another_node_is_sent_on_or_refused(fleet):
    a, _ = fleet.on_loopback(2, *QUICK)
    for name in a.query("nonsense")["types"]:
        reply = wait_for(name, lambda: (got := a.query(name, node="n1")).get("code") != "unreachable" and got)
        assert "node" not in reply.get("ignored_fields", []), name
    for name, fields in (("allocate", {}), ("acquire", {"operation": "expert_ffn"}),
                         ("release", {"owner": "job"}), ("renew", {"owner": "job"}), ("subscribe", {}),
                         ("diagnose", {}), ("check", {}), ("fleet", {}), ("matrix_start", {})):
        reply = a.query(name, node="n1", **fields)
        assert reply["code"] == "bad_request" and "the daemon on n1" in reply["error"], name
    assert a.query("leases")["leases"] == []
    assert a.query("acquire", node="n0", operation="expert_ffn")["status"] == "success"
    for name in "subscribe", "journal":
        reply = a.query(name, types=["edge", "leases"])
        assert reply["code"] == "bad_request" and '"leases"' in reply["error"]


def test_spans_that_overlap_count_each_record_once(fleet, tmp_path):
    a, b = fleet.on_loopback(2, *QUICK)
    a.wait_records("edge", 5)
    a.stop()
    lines = (a.dir / "journal.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "again.jsonl").write_text("".join(fleet.random.sample(2 * lines, 2 * len(lines))))
    once = sonde("export", "--journal", a.dir).stdout
    assert len(once.splitlines()) == 1 + len(a.records("edge"))
    assert sorted(sonde("export", "--journal", tmp_path).stdout.splitlines()) == sorted(once.splitlines())
    assert sonde("export", "--journal", a.dir, "--journal", tmp_path).stdout == once
    assert sonde("report", "-o", "-", a.dir, tmp_path).stdout == sonde("report", "-o", "-", a.dir).stdout


def test_advice_that_stands_when_the_daemon_stops_is_journalled(fleet):
    with CounterFile(fleet.folder / "disk") as disk:
        (daemon,) = fleet.on_loopback(1, *disk.option, "--window", "30s")
        disk.utilization = 2
        wait_action(daemon, "FALLBACK_CPU")
        # The journal looks at the advice four times a second, ahead of any query.
        due_ns = daemon.telemetry()["uptime_ns"] + S // 2
        wait_for("a look", lambda: daemon.telemetry()["uptime_ns"] > due_ns)
        daemon.stop()
    assert daemon.records("load")[-1]["action"] != "NONE"
