# SPDX-License-Identifier: BSD-3-Clause
"""Acting at an instant of cluster time: `sonde at`, and Python's Clock."""

import re
import signal
import subprocess
import sys
import time

import pytest

from lab.libsonde import stand_in
from lab.programs import BUILD, ROOT, run, sonde, wait_for

S = 10**9
OFFSET_NS = 1_700_000_000 * S
REPORT = ("import os, time\n"
          "print(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), os.environ['SONDE_LATE_NS'])")


def cluster_ns():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) + OFFSET_NS


@pytest.fixture
def folder(tmp_path):
    with stand_in(tmp_path, OFFSET_NS):
        yield tmp_path


def at(folder, *words, **options):
    return sonde("at", "--dir", folder, *words, **options)


@pytest.mark.parametrize("write", [
    str, lambda ns: f"{ns // S}.{ns % S:09}", lambda ns: "+300ms",
    lambda ns: time.strftime("%FT%T", time.gmtime(ns // S)) + f".{ns % S:09}Z"])
def test_a_command_starts_no_sooner_and_learns_how_late(folder, write):
    due_ns = cluster_ns() + 3 * S // 10
    done = at(folder, "--max-late", "1m", write(due_ns), "--", sys.executable, "-Sc", REPORT)
    raw_ns, late_ns = map(int, done.stdout.split())
    assert 0 <= late_ns <= raw_ns + OFFSET_NS - due_ns
    assert re.search(r"starting .* late", done.stderr)


def test_the_commands_words_input_and_status_are_its_own(folder):
    done = at(folder, "--max-late=1m", "now", "--", "sh", "-c", 'cat; echo "$1"; exit 7', "sh", "--dir $x",
              input="in\n", status=7)
    assert done.stdout == "in\n--dir $x\n"


def test_nothing_starts_late_without_time_or_on_bad_input(folder):
    touch = ["--", "touch", folder / "started"]
    assert "--max-late" in at(folder, cluster_ns() - S, *touch, status=1).stderr
    assert "start sonded" in at(folder / "none", "+1ms", *touch, status=1).stderr
    for text in "soon", "+5", "", "1700000000000", "nan":
        assert "is not an instant" in at(folder, text, *touch, status=2).stderr
    assert "cannot find" in at(folder, "+1h", "--", "no-such-program", status=2).stderr
    assert "a time and a command" in at(folder, "+1h", status=2).stderr
    assert not (folder / "started").exists()


def python_command(folder, script):
    return ["env", f"SONDE_LIBRARY={BUILD}/libsonde.so.1", f"PYTHONPATH={ROOT}/lib/client/python",
            sys.executable, "-Bc", f"import sonde, time\nclock = sonde.Clock({str(folder)!r})\n{script}"]


def test_python_converts_both_ways_and_waits(folder):
    run(*python_command(folder, f"""
def raw(): return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
due_ns = clock.now().cluster_ns + 100_000_000
time.sleep(0.05)
ahead = clock.to_wall(due_ns + 10**9)
late_ns = clock.wait_until(due_ns)
assert 0 <= late_ns <= raw() + {OFFSET_NS} - due_ns

before_ns, wall_ns, after_ns = raw(), time.time_ns(), raw()
time.sleep(0.03)
then = clock.from_raw(before_ns)
assert abs(then.cluster_ns - before_ns - {OFFSET_NS}) <= 2 and then.state == "in_sync"
back = clock.to_raw(then.cluster_ns)
assert back.earliest_ns <= before_ns - 100 and before_ns + 100 <= back.latest_ns
assert clock.to_wall(then.cluster_ns).earliest_ns <= wall_ns
assert wall_ns <= clock.to_wall(after_ns + {OFFSET_NS}).latest_ns
assert ahead.earliest_ns <= clock.to_wall(due_ns).stamp_ns + 10**9 <= ahead.latest_ns

assert clock.from_raw_batch(iter([before_ns, 5, after_ns])) == [then, None, clock.from_raw(after_ns)]
assert clock.from_wall_batch([wall_ns])[0].cluster_ns == clock.from_wall(wall_ns).cluster_ns
assert clock.from_raw_batch([]) == []
for call, value, error in ((clock.to_raw, 5, sonde.NoTime),
                           (clock.from_raw, 2**64 + before_ns, OverflowError),
                           (clock.wait_until, 1.8e18, TypeError)):
    try:
        call(value)
    except error:
        continue
    raise AssertionError(value)
"""))


def test_ctrl_c_ends_pythons_wait(folder):
    script = ("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
              "print(flush=True); clock.wait_until(clock.now().cluster_ns + 10**12)")
    with subprocess.Popen(python_command(folder, script), stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        waiter.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in waiter.communicate(timeout=30)[1]


def test_wait_tells_a_wide_interval_from_no_sync(fleet):
    _, follower = fleet.on_loopback(2, "--reference", "n0")
    assert "in_sync" in follower.sonde("wait", "--within", "1s").stdout
    wait_for("a complaint about the width", lambda: re.search(
        "not close enough after 10ms: the interval's half-width is .*, which is over --within",
        follower.sonde("wait", "--within", "1ns", "--timeout", "10ms", status=1).stderr))
