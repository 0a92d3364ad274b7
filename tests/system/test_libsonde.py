# SPDX-License-Identifier: BSD-3-Clause
"""libsonde.so as programs meet it: linked, in containers and in time namespaces."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest

from lab.libsonde import PRINT_READINGS, Reading, stand_in
from lab.programs import BUILD, ROOT, run, wait_for

OFFSET_NS = 1_700_000_000 * 10**9
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")


@contextlib.contextmanager
def long_lived_reader(*command, **options):
    """Yields a function that waits for a reading in the given state, all through one handle."""
    with subprocess.Popen([*command, "0"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, **options) as process:
        def read(state):
            print(file=process.stdin, flush=True)
            reading = Reading.parse(process.stdout.readline())
            return reading.state == state and reading

        yield lambda state: wait_for(state, lambda: read(state))


def check(reading, offset_ns):
    assert reading.earliest_ns <= reading.after_ns + offset_ns
    assert reading.latest_ns >= reading.before_ns + offset_ns
    assert reading.latest_ns - reading.earliest_ns < 2000
    assert reading.action == 1


def shifted(seconds):
    return ["unshare", "--time", "--fork", f"--monotonic={seconds}"] if seconds else []


def test_library_needs_only_libc_and_exports_only_its_header():
    dynamic = run("readelf", "-d", BUILD / "libsonde.so").stdout
    assert "[libsonde.so.1]" in dynamic
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]
    symbols = run("nm", "-D", "--defined-only", BUILD / "libsonde.so").stdout
    declared = re.findall(r"(sonde_\w+)\(", (ROOT / "lib/client/sonde.h").read_text())
    assert set(re.findall(r" [^A] (\w+)", symbols)) == {*declared, "sonde_pieces"}


def test_example_in_the_manual_builds_and_runs(tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/libsonde.md").read_text(), re.S)[1]
    run("cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", "-xc", "-", f"-I{ROOT}/lib/client",
        f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lsonde", "-o", tmp_path / "now", input=source)
    environment = {"SONDE_DIR": str(tmp_path)}
    assert "start sonded" in run(tmp_path / "now", env=environment, status=1).stderr
    with stand_in(tmp_path, OFFSET_NS):
        assert int(run(tmp_path / "now", env=environment).stdout.split()[0]) > OFFSET_NS


def test_killed_daemon_goes_stale_and_the_next_is_picked_up(tmp_path):
    with stand_in(tmp_path, OFFSET_NS) as first, \
            long_lived_reader(PRINT_READINGS, tmp_path) as wait_until:
        check(wait_until("in_sync"), OFFSET_NS)
        first.kill()
        assert wait_until("stale").cluster_ns == 0
        wait_for("stale advice", lambda: wait_until("stale").action == -1)
        with stand_in(tmp_path, OFFSET_NS + 10**9):
            check(wait_until("in_sync"), OFFSET_NS + 10**9)


@needs_root
@pytest.mark.parametrize("daemon_s, reader_s", [(0, 1000), (1000, 0), (500, -1), (0, 1)])
def test_time_namespaces(tmp_path, daemon_s, reader_s):
    with stand_in(tmp_path, OFFSET_NS, prefix=shifted(daemon_s)), \
            long_lived_reader(*shifted(reader_s), PRINT_READINGS, tmp_path) as wait_until:
        check(wait_until("in_sync"), OFFSET_NS + (daemon_s - reader_s) * 10**9)


@needs_root
def test_unprivileged_container_with_the_run_folder_mounted(tmp_path):
    folder = tmp_path / "run"
    folder.mkdir(mode=0o755)
    shutil.copy(PRINT_READINGS, folder)
    shutil.copy(BUILD / "libsonde.so.1", folder)
    container = ["unshare", "--mount", "--pid", "--net", "--ipc", "--time", "--monotonic=77",
                 "--fork", "--mount-proc", "sh", "-c",
                 'mount --bind -o ro "$0" /mnt && exec setpriv --reuid=65534 --regid=65534 '
                 '--clear-groups /mnt/print_readings /mnt "$1"', folder]

    with stand_in(folder, OFFSET_NS) as first, \
            long_lived_reader(*container, env={**os.environ, "LD_LIBRARY_PATH": "/mnt"}) as until:
        check(until("in_sync"), OFFSET_NS - 77 * 10**9)
        first.stdin.close()
        until("stale")
        (folder / "clock.shm").unlink()
        with stand_in(folder, OFFSET_NS + 10**9):
            check(until("in_sync"), OFFSET_NS - 76 * 10**9)
