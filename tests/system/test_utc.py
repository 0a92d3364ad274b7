# SPDX-License-Identifier: BSD-3-Clause
"""UTC on real daemons. Their kernels' NTP state is a fake, since no test may change the real one."""

import json
import re
import sys
import time

import pytest

from lab.daemon import Clock
from lab.programs import BUILD, ROOT, run, wait_for

MS = 10**6
STA_UNSYNC = 0x40


def set_kernel(daemon, status=0, maxerror_us=2000, ahead_ns=0):
    draft = daemon.dir.with_suffix(".draft")
    draft.write_text(f"{status} {maxerror_us} {ahead_ns}\n")
    draft.replace(daemon.dir.with_suffix(".ntp"))


def with_fake_kernels(fleet, count, *arguments):
    """The machine's wall clock stands for UTC."""
    daemons = fleet.on_loopback(count, "--window", "200ms", "--reference", "n0", *arguments, start=False)
    for daemon in daemons:
        daemon.clock = Clock()
        daemon.prefix = ["env", f"LD_PRELOAD={BUILD}/tests/libfake_adjtimex.so",
                         "ASAN_OPTIONS=verify_asan_link_order=0",
                         f"SONDE_FAKE_NTP={daemon.dir.with_suffix('.ntp')}"]
        set_kernel(daemon)
    return daemons


def python(daemon, expression):
    script = f"import json, sonde, time; folder = {str(daemon.dir)!r}; print(json.dumps({expression}))"
    return json.loads(run(sys.executable, "-Bc", script, cwd=ROOT / "lib/client/python",
                          env={"SONDE_LIBRARY": str(BUILD / "libsonde.so.1")}).stdout)


def test_the_majority_gives_utc_everywhere_and_a_lying_reference_is_named(fleet):
    liar, b, c = daemons = with_fake_kernels(fleet, 3)
    liar.clock = Clock(7000 * MS, 20)
    set_kernel(b, ahead_ns=MS)
    set_kernel(c, maxerror_us=5000, ahead_ns=-MS // 2)
    for daemon in daemons:
        daemon.start()
    for daemon in daemons:
        daemon.wait_state(utc_host_count=3, utc_outside_count=1)
        before_ns, now, after_ns = time.time_ns(), daemon.query("now"), time.time_ns()
        assert now["utc_earliest_ns"] <= after_ns and before_ns <= now["utc_latest_ns"]
        assert now["utc_earliest_ns"] <= now["utc_ns"] <= now["utc_latest_ns"]
        assert 4 * MS <= now["utc_latest_ns"] - now["utc_earliest_ns"] < 8 * MS
        (named,) = now["utc_outside"]
        assert named["node"] == "n0"
        assert named["wall_error_ns"] == pytest.approx(now["cluster_ns"] - now["utc_ns"], abs=MS)

    cluster, utc, outside = c.sonde("now").stdout.splitlines()
    assert re.match(r"cluster time \d{10}\.\d{9} ", cluster) and "Z" not in cluster
    assert re.match(r"UTC \S+Z .* by 3 hosts; cluster time is .* s ahead", utc)
    assert re.fullmatch(r"the wall clock of n0 is outside that, .* s ahead", outside)
    clocks = json.loads(c.sonde("status", "--json").stdout)["fleet"]["clocks"]
    assert {clock["node"]: clock["wall_bound_ns"] // MS for clock in clocks} == {"n0": 2, "n1": 2, "n2": 5}
    assert clocks[0]["wall_outside"]

    for reading in ("sonde.Clock(folder).utc()", "sonde.Client(folder).now().utc",
                    "(clock := sonde.Clock(folder)).utc(clock.now().cluster_ns)"):
        before_ns, (_, earliest_ns, latest_ns), after_ns = python(
            c, f"[time.time_ns(), {reading}, time.time_ns()]")
        assert earliest_ns <= after_ns and before_ns <= latest_ns < earliest_ns + 8 * MS
    assert list(python(c, "sonde.Client(folder).now().utc_outside")) == ["n0"]

    record = c.wait_records("clock", len(c.records("clock")) + 1)[-1]
    wall = c.records("wall")[-1]
    true_ns = wall["wall_ns"] + record["t_ns"] - wall["t_ns"]
    assert record["utc_earliest_ns"] <= true_ns <= record["utc_latest_ns"]
    assert liar.wait_records("clock", utc_outside_count=1)[-1]["utc_outside"][0]["node"] == "n0"
    assert str(record["utc_latest_ns"]) in run(BUILD / "sonde", "export", "--format", "clocks",
                                               "--journal", c.dir).stdout


def test_utc_is_unknown_until_a_host_is_synchronised_and_while_they_disagree(fleet):
    a, b = with_fake_kernels(fleet, 2)
    set_kernel(a, STA_UNSYNC, maxerror_us=16)
    b.dir.with_suffix(".ntp").unlink()
    a.start()
    now = b.start().wait_state(utc_reason="unsynchronised")
    assert now["utc_ns"] is now["utc_earliest_ns"] is now["utc_latest_ns"] is None
    assert "UTC unknown: no host's kernel" in b.sonde("now").stdout
    assert python(b, "[sonde.Clock(folder).utc(), sonde.Client(folder).now().utc]") == [None, None]
    assert "utc_ns" not in b.wait_records("clock", status="ok")[-1]
    wait_for("a warning", lambda: "allow sonded the system call" in b.log())

    set_kernel(b)
    a.wait_state(utc_reason=None, utc_host_count=1)
    set_kernel(a, ahead_ns=50 * MS)
    assert b.wait_state(utc_reason="disagreement")["utc_ns"] is None


def test_hosts_that_follow_the_references_wall_clock_have_no_vote(fleet):
    daemons = with_fake_kernels(fleet, 3, "--chrony-socket", fleet.folder / "chrony")
    set_kernel(daemons[0], maxerror_us=30000)
    for daemon in daemons:
        daemon.start()
    for daemon in daemons:
        daemon.wait_state(utc_reason=None)
    now = daemons[0].query("now")
    assert now["utc_host_count"] == 1 and now["utc_latest_ns"] - now["utc_earliest_ns"] > 60 * MS
